"""Tell work in progress from a dead process's litter, without relying on file locks."""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from nsysup.files import text_of

HEARTBEAT_SECONDS = 15
# Generous, because the nodes of a cluster and their file server do not share a clock.
SILENCE_SECONDS = 600


def _process_space() -> str:
    """A name for the set of processes whose IDs mean the same as ours."""
    identity = os.uname().nodename + text_of("/proc/sys/kernel/random/boot_id")
    with suppress(OSError):
        identity += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(identity.encode()):08x}"


def token() -> str:
    """A unique piece of file name that says which process made the file."""
    return f"{_process_space()}-{os.getpid()}-{os.urandom(4).hex()}"


def is_abandoned(path: Path, owner: str) -> bool:
    """Whether the process that put this token in the path's name is gone."""
    space, _, rest = owner.partition("-")
    pid = rest.partition("-")[0]
    if space == _process_space() and pid.isdigit() and not _is_running(int(pid)):
        return True
    try:
        return time.time() - path.stat().st_mtime > SILENCE_SECONDS
    except OSError:
        return False


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    is_zombie = text_of(f"/proc/{pid}/stat").rpartition(") ")[2].startswith("Z")
    return not is_zombie
