"""A log as chunks of bytes, however the job wrote it."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from nsysup.system.debug import ignoring

CHUNK_SIZE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_UTF16_CURLY_QUOTE = rb"[\x18\x19] | [\x18\x19]"


def chunks_of(binary_file: BinaryIO) -> Iterator[bytes]:
    file = cast(io.BufferedReader, binary_file)  # As an opened file and standard input both are.
    stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
    chunk = bytearray()
    # A killed job leaves its compressed log cut off, and what it wrote still counts.
    with ignoring(EOFError, zlib.error, gzip.BadGzipFile):
        while piece := stream.read1(CHUNK_SIZE - len(chunk)):
            chunk += piece
            if len(chunk) == CHUNK_SIZE:
                yield _without_nuls(bytes(chunk))
                chunk.clear()
    yield _without_nuls(bytes(chunk))


def _without_nuls(chunk: bytes) -> bytes:
    """The profilers' messages are ASCII but for quotes, so this is all that UTF-16 needs."""
    return re.sub(_UTF16_CURLY_QUOTE, b"'", chunk).replace(b"\0", b"") if b"\0" in chunk else chunk
