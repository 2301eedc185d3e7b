"""A capture on this machine, as the caller or through sudo."""

import os
import shlex
import shutil
import stat
import time
from pathlib import Path

from nsysup.doctor.facts import Facts
from nsysup.errors import NsysupError
from nsysup.profile.checks import Captured, watch
from nsysup.profile.job import Job
from nsysup.profile.relay import Relay
from nsysup.settings import Settings
from nsysup.system import process
from nsysup.system.debug import ignoring
from nsysup.system.events import Events
from nsysup.system.files import make_folder, temporary_name
from nsysup.tools.cupti import CUPTI

# sudo drops or resets these even with --preserve-env. The rest stay off the command line, which others can read.
_DROPPED_BY_SUDO = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME")
_WRITTEN_BY_NSYS = (".nsys-rep", ".qdrep", ".qdstrm", ".sqlite", ".json", ".txt", ".h5", ".arrows")


def capture(job: Job, nsys: Path, facts: Facts, events: Events, *, sudo: bool) -> Captured:
    settings = facts.settings
    argv, started = [str(nsys), *job.arguments], time.time()
    sudo = sudo and os.geteuid() != 0
    relay = Relay(_through_sudo(argv, settings) if sudo else argv, settings.environ)
    files, sightings = watch(relay.output())
    if sudo:
        for path in files:
            _give_to_caller(path, started, settings, events)
    return Captured(relay.status, files, sightings, facts)


def _through_sudo(argv: list[str], settings: Settings) -> list[str]:
    if not settings.which("sudo"):
        raise NsysupError("--sudo needs sudo, which is not on PATH", "Run this as root instead.")
    with ignoring(OSError):  # If root made these first, the caller's later runs could not write there.
        scratch = Path(settings.environ.get("TMPDIR") or "/tmp", "nvidia")
        for folder in (scratch, scratch / "nsight_systems"):
            make_folder(folder, 0o1777)
    names = (*_DROPPED_BY_SUDO, CUPTI.folder_variable)
    kept = [f"{name}={settings.environ[name]}" for name in names if name in settings.environ]
    # Through a shell, since env would take a program's path with = in it for one more variable.
    return ["sudo", "--preserve-env", "env", *kept, "/bin/sh", "-c", 'exec "$@"', "sh", *argv]


def _give_to_caller(path: Path, started: float, settings: Settings, events: Events) -> None:
    """The path came from output that the program shares, so it must look like a file that nsys just wrote."""
    try:
        status = path.lstat()
        is_new = status.st_mtime > started - 60 and path.suffix in _WRITTEN_BY_NSYS
        if status.st_uid == os.getuid() or not (is_new and stat.S_ISREG(status.st_mode)):
            return
        chown: list[str | Path] = ["sudo", "-n", "chown", "-h", f"{os.getuid()}:{os.getgid()}", "--", path]
        if not process.run(chown, settings.environ, timeout=30).ok:
            # sudo has forgotten the password. A copy of our own can still take the file's place.
            draft = temporary_name(path)
            try:
                shutil.copyfile(path, draft).replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        events.warn(
            f"{path} still belongs to root: {error.strerror}", f'Run: sudo chown "$USER" {shlex.quote(str(path))}'
        )
