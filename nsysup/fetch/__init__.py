"""From a URL to a stream of bytes: HTTP, resuming and the download cache."""
