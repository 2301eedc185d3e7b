"""Get NVIDIA's CUPTI wheel through the user's own pip, and so through their index and proxy settings."""

import sys
from pathlib import Path

from nsysup import process
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.platforms import Arch
from nsysup.settings import Settings
from nsysup.versions import Spec, dotted

_TIMEOUT = 1800


def requirement_for(spec: Spec) -> str:
    """Before CUDA 13, each major release had a package of its own."""
    major = spec.prefix[0] if spec.prefix else 13
    name = "nvidia-cuda-cupti" if major >= 13 else f"nvidia-cuda-cupti-cu{major}"
    if not spec.prefix:
        return f"{name}>=13"
    return f"{name}=={dotted(spec.prefix)}{'' if spec.is_exact else '.*'}"


def download_wheel(spec: Spec, arch: Arch, work: Path, settings: Settings, events: Events, *, cache: bool) -> Path:
    requirement = requirement_for(spec)
    folder = work / "wheel"
    argv = [*_users_pip(settings), "download", "--no-deps", "--only-binary=:all:", "--no-input"]
    argv += ["--disable-pip-version-check", "--dest", str(folder), requirement]
    argv += [] if cache else ["--no-cache-dir"]
    argv += ["--no-index"] if settings.offline else []
    if arch is not settings.host:
        tags = ["manylinux1", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 45))]
        argv += [f"--platform={tag}_{arch.uname}" for tag in tags]
    events.note(f"Asking pip for {requirement}")
    result = process.run(argv, settings.environ, timeout=_TIMEOUT)
    wheels = list(folder.glob("*.whl"))
    if not (result.ok and wheels):
        hint = "NVIDIA has wheels from CUPTI 11.7 on. Check the version, and `pip config list`."
        raise NsysupError(f"pip could not download {requirement}: {result.complaint}", hint)
    return wheels[0]


def _users_pip(settings: Settings) -> list[str]:
    commands = [[found] for name in ("pip", "pip3") if (found := settings.which(name))]
    commands += [[python, "-m", "pip"] for python in (settings.which("python3"), sys.executable) if python]
    for command in commands:
        if process.run([*command, "--version"], settings.environ, timeout=60).ok:
            return command
    raise NsysupError("--source pip needs pip, and none was found", "Install pip, or put it on PATH.")
