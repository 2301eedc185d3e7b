"""The failures that users are expected to meet."""

import errno
import os
from typing import NamedTuple

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


class NsysupError(Exception):
    """A failure with a known cause and a next step. The entry point prints it and exits."""

    exit_status = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(NsysupError):
    """The command line itself is wrong."""

    exit_status = 2


class Problem(NamedTuple):
    """Something to warn of, and the step that cures it."""

    message: str
    hint: str


def from_os_error(error: OSError) -> NsysupError:
    """Turn an operating-system error that no caller explained into a message."""
    named = isinstance(error.filename, str | bytes | os.PathLike)
    where = f"{os.fsdecode(error.filename)}: " if named else ""
    if error.errno in DISK_FULL:
        return NsysupError(f"{where}the disk is full ({error.strerror})", "Free some space and try again.")
    hint = "Check its owner and permissions." if error.errno in NOT_WRITABLE else None
    return NsysupError(f"{where}{error.strerror or error}", hint)
