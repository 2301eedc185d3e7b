"""From a stream to a tree: one module a format, over one safe extractor."""
