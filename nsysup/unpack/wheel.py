"""Wheels. A zip's index comes last, so this is the one format that is spooled before it is read."""

import errno
import time
import zipfile
import zlib
from functools import partial
from pathlib import Path

from nsysup.unpack.errors import CutOff, Damaged
from nsysup.unpack.extractor import Extractor
from nsysup.unpack.stream import Stream

MAGIC = b"PK\x03\x04"


def extract(stream: Stream, extractor: Extractor, spool: Path) -> None:
    with spool.open("wb") as file:
        file.writelines(stream.rest())
    if not zipfile.is_zipfile(spool):
        raise CutOff
    try:
        with zipfile.ZipFile(spool) as archive:
            extractor.expect(sum(member.file_size for member in archive.infolist()))
            for member in archive.infolist():
                if member.filename.endswith("/"):
                    extractor.folder(member.filename)
                    continue
                with archive.open(member) as source:
                    content = iter(partial(source.read, 1 << 20), b"")
                    mode = member.external_attr >> 16
                    extractor.file(member.filename, member.file_size, content, mode, time.time())
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a negative offset.
            raise
        raise Damaged(f"its zip data is invalid ({error})") from error
    spool.unlink()
