"""From a tree to an installation: staging, publishing, receipts and short names."""
