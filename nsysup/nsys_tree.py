"""The layout of an nsys or CUPTI folder, and what can be learned from one."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from nsysup.files import names_in
from nsysup.platforms import ARCHES, Arch
from nsysup.versions import Version, numbers, parse_name

if TYPE_CHECKING:
    from nsysup.process import Result

PROGRAMS = ("nsys", "nsys-ui")
IMPORTER = "QdstrmImporter"
TARGET_FOLDERS = {arch.target_folder: arch for arch in ARCHES}
CUPTI_LINK_FOLDER = "nsys"
# For our own test captures. With CPU sampling, nsys 2022.4 often hangs on a busy machine as the program exits.
NO_SAMPLING = ("--sample=none", "--cpuctxsw=none")
VERSION_TIMEOUT = 20.0  # It takes 20 ms, but the first read from a cluster's file system can be slow.


def program_places(program: str, arch: Arch) -> tuple[str, ...]:
    """Where a tree may keep a program, best first. `pkg/` is a `.run` that was unpacked by hand."""
    folder = arch.target_folder if program == "nsys" else arch.host_folder
    return f"{folder}/{program}", f"pkg/{folder}/{program}", f"bin/{program}"


def find_program(tree: Path | str, program: str, arch: Arch) -> str | None:
    places = (f"{tree}/{place}" for place in program_places(program, arch))
    return next(filter(os.path.isfile, places), None)


def find_importer(nsys: Path) -> Path | None:
    """The importer where this nsys will look: in a host folder beside its real target folder."""
    top = nsys.resolve().parent.parent
    hosts = (name for name in names_in(top) if name.startswith(("host-linux", "linux-desktop")))
    return next((top / name / IMPORTER for name in hosts if os.path.isfile(top / name / IMPORTER)), None)


def cupti_slots(names: Iterable[str]) -> dict[Version, str]:
    """Of the files beside an nsys, the bundled CUPTI for each CUDA level."""
    matches = (re.fullmatch(r"libcupti(?:-sbsa)?\.so\.([0-9]{1,2}\.[0-9]+)", name) for name in names)
    return {numbers(match[1]): match[0] for match in matches if match}


def cuda_level(nsys: Path) -> Version | None:
    """The newest CUDA that this nsys knows."""
    return max(cupti_slots(names_in(nsys.resolve().parent)), default=None)


def find_cupti_library(tree: Path | str) -> str | None:
    for folder in (f"{tree}/lib", f"{tree}/lib64"):
        for name in names_in(folder):
            if name.startswith("libcupti.so") and os.path.isfile(f"{folder}/{name}"):
                return f"{folder}/{name}"
    return None


def link_cupti_for_nsys(tree: Path, library: Path, version: Version, arch: Arch) -> None:
    """Make the `libcupti.so.X.Y` that nsys looks for. Given a plain `lib/`, it traces nothing."""
    folder = tree / CUPTI_LINK_FOLDER
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    level = ".".join(map(str, (*version, 0)[:2]))
    for stem in {"libcupti.so", arch.cupti_stem}:
        link = folder / f"{stem}.{level}"
        if not link.is_symlink():
            link.symlink_to(os.path.relpath(library, folder))


def ask_version(nsys: Path, environ: Mapping[str, str], timeout: float = VERSION_TIMEOUT) -> "Result":
    from nsysup import process

    return process.run([nsys, "--version"], environ, timeout=timeout)


def version_in(text: str) -> tuple[Version, str | None] | None:
    """The version and build in `nsys --version`'s output, or in an installer's name."""
    match = re.search(r"(?<![0-9])20[0-9]{2}(?:\.[0-9]+){3}(?:-[0-9a-f]{7,8}(?![0-9a-z]))?", text)
    return parse_name(match[0]) if match else None


def version_built_in(nsys: Path) -> Version | None:
    """The version of a binary that cannot run here, if it spells exactly one."""
    import mmap

    try:
        with nsys.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = set(re.findall(rb"20[12][0-9](?:\.[0-9]{1,5}){3}(?=[-\0\s\"'])", data))
    except (OSError, ValueError):
        return None
    return numbers(found.pop().decode()) if len(found) == 1 else None


def missing_library(output: str) -> str | None:
    """The library that the dynamic loader could not find, from its complaint."""
    match = re.search(r"(\S+): cannot open shared object file", output)
    return match[1] if match else None
