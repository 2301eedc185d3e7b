"""Bounds on what an archive or index may ask of us, set far above any real release."""

MAX_UNPACKED_BYTES = 32 << 30
MAX_MEMBERS = 200_000
MAX_HEADER_BYTES = 1 << 20
MAX_PATH_DEPTH = 100
MAX_DECODER_BYTES = 512 << 20
MAX_INDEX_BYTES = 32 << 20
