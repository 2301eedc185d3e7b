"""Every copy of a program on this machine: its version, who put it there, and whether it runs."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from nsysup.machine.driver import TIMEOUT
from nsysup.machine.packages import NSYS_CLI, Package
from nsysup.settings import Settings
from nsysup.system import elf
from nsysup.system.files import text_of
from nsysup.system.process import Result
from nsysup.tools.tool import ProgramTool
from nsysup.versions import Version, parse_version

OURS, PIP = "nsysup", "pip"
_PREFIX_VARIABLES = ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")


class Copy(NamedTuple):
    tool: ProgramTool
    path: Path
    origin: str
    version: Version | None
    on_path: bool
    answer: Result | None  # To `--version`. None if it was not asked.
    package: Package | None = None  # pip's stale one, if the copy is its.

    @property
    def works(self) -> bool:
        return self.answer is None or self.answer.ok

    @property
    def is_script(self) -> bool:
        return text_of(self.path, 2) == "#!"

    @property
    def part_of(self) -> str | None:
        return self.tool.part_of(self.version or ()) or self.tool.product_around(str(self.path.parent.parent))

    def __str__(self) -> str:
        name = self.tool.label(self.version) if self.version else f"{self.tool} of unknown version"
        return f"{name} ({self.origin}) at {self.path}"


def find_copies(
    tool: ProgramTool,
    settings: Settings,
    on_path: Sequence[Path],
    ours: Mapping[Path, Version],
    packages: Sequence[Package],
) -> list[Copy]:
    """Return PATH's copies in order, then nsysup's, then those in the usual folders. Each file appears once."""
    stale_packages = [package for package in packages if package.name == NSYS_CLI]
    from_pip = [package.prefix / "bin" / tool.name for package in stale_packages]
    our_versions = {path.resolve(): version for path, version in ours.items()}
    by_real_path: dict[Path, Path] = {}
    for path in filter(os.path.isfile, (*on_path, *ours, *_in_usual_places(tool, settings), *from_pip)):
        by_real_path.setdefault(tool.program_behind(path, settings.host), path)

    def examine(real: Path, path: Path) -> Copy:
        if real in our_versions:
            return Copy(tool, path, OURS, our_versions[real], path in on_path, None)
        package = next((package for package in stale_packages if package.owns(path)), None)
        answer = tool.ask_version(path, settings.environ, TIMEOUT)
        origin = PIP if package else _origin(tool, path, settings)
        return Copy(tool, path, origin, _version(tool, real, answer, package), path in on_path, answer, package)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(examine, by_real_path, by_real_path.values()))


def _in_usual_places(tool: ProgramTool, settings: Settings) -> list[Path]:
    patterns = list(tool.usual_places)
    for prefix in filter(None, map(settings.environ.get, _PREFIX_VARIABLES)):
        patterns += [f"{glob.escape(prefix)}/{pattern}" for pattern in tool.places_in_prefix]
    paths = [Path(name) for pattern in patterns for name in sorted(glob.glob(pattern))]
    # A full install also carries other processors' targets, which are no copies of their own.
    return [path for path in paths if path.parent.name == "bin" or tool.arch_of_place(path) is settings.host]


def _version(tool: ProgramTool, real: Path, answer: Result, package: Package | None) -> Version | None:
    if answer.ok and (printed := tool.version_in(answer.output)):
        return printed.version
    if package and (recorded := parse_version(package.version)):
        return recorded.version
    return tool.version_built_in(real) if elf.machine_of(real) else None


def _origin(tool: ProgramTool, path: Path, settings: Settings) -> str:
    real = path.resolve()
    both = f"{path} {real}".lower()
    # Lmod and Environment Modules both count the PATH entries that modules added.
    counted = (settings.environ.get(name, "") for name in ("__LMOD_REF_COUNT_PATH", "__MODULES_SHARE_PATH"))
    modules = [name.lower() for name in settings.environ.get("LOADEDMODULES", "").split(":") if name]
    named_like_module = any(name in both or name.replace("/", "-") in both for name in modules)
    signs = {origin: bool(re.search(pattern, both)) for origin, pattern in tool.bundled_by.items()}
    signs |= {
        "module": bool(modules) and (named_like_module or any(f"{path.parent}:" in text for text in counted)),
        "conda": any(os.path.isdir(parent / "conda-meta") for parent in path.parents[:5]),
        "HPC SDK": "hpc_sdk" in both or "/profilers/nsight_" in both,
        "CUDA toolkit": "/cuda" in both or os.path.exists(path.parent / "nvcc"),
        "apt": ("/usr/lib/" in both and "/nsight-" in both) or _is_in_dpkg(real),
    }
    return next((origin for origin, is_seen in signs.items() if is_seen), "other")


def _is_in_dpkg(real: Path) -> bool:
    lists = glob.glob("/var/lib/dpkg/info/nsight-*.list")
    return any(f"{real}\n" in text_of(file, limit=-1) for file in lists)
