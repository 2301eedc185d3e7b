"""A log as UTF-8 chunks, however the job wrote it."""

import codecs
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

CHUNK_SIZE = 1 << 20
_GZIP = 16 + zlib.MAX_WBITS


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    head, chunks = _peek(iter(partial(file.read, CHUNK_SIZE), b""))
    if head.startswith(b"\x1f\x8b"):
        head, chunks = _peek(_inflated(chunks))
    if encoding := _wide_encoding(head[:4096]):
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
    return chunks


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(chunks, b"")
    return head, chain([head], chunks)


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """As much as can be read: a killed job leaves its log cut off, and what it wrote still counts."""
    inflater = zlib.decompressobj(_GZIP)
    try:
        for data in chunks:
            while data:
                if output := inflater.decompress(data, CHUNK_SIZE):
                    yield output
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                inflater = zlib.decompressobj(_GZIP) if inflater.eof else inflater
        yield inflater.flush()
    except zlib.error:
        return


def _wide_encoding(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # With no BOM, English text has a NUL in every second place, and in no other.
    even, odd, half = head[0::2].count(0), head[1::2].count(0), len(head) / 2
    if min(even, odd) < 0.1 * half and max(even, odd) > 0.7 * half:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
