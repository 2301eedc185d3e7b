"""Every nsys on this machine: its version, who put it there, and whether it runs."""

import glob
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from nsysup import elf, nsys_tree
from nsysup.files import text_of
from nsysup.machine.driver import TIMEOUT
from nsysup.machine.packages import NSYS_CLI, Package
from nsysup.process import Result
from nsysup.settings import Settings
from nsysup.versions import Version, parse_name

OURS, PIP = "nsysup", "pip"
_IN_TREE = "target-linux-*/nsys"
_USUAL_PLACES = (
    "/usr/local/cuda*/bin/nsys",
    f"/usr/local/cuda*/[nN]sight*[sS]ystems-*/{_IN_TREE}",
    f"/usr/local/cuda*/nsight-compute-*/host/{_IN_TREE}",
    f"/opt/nvidia/nsight-systems*/*/{_IN_TREE}",
    f"/opt/nvidia/nsight-compute/*/host/{_IN_TREE}",
    f"/opt/nvidia/hpc_sdk/*/*/profilers/Nsight_Systems/{_IN_TREE}",
    f"/opt/nvidia/hpc_sdk/*/*/profilers/*/Nsight_Systems/{_IN_TREE}",
    f"/usr/lib/nsight-systems/{_IN_TREE}",
)
_IN_PREFIX = (f"nsight-systems-*/{_IN_TREE}", f"nsight-compute*/host/{_IN_TREE}", f"nsight-compute/*/host/{_IN_TREE}")
_PREFIX_VARIABLES = ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")


class Copy(NamedTuple):
    path: Path
    origin: str
    version: Version | None
    on_path: bool
    answer: Result | None  # To `--version`. None if it was not asked.
    package: Package | None = None

    @property
    def works(self) -> bool:
        return self.answer is None or self.answer.ok

    @property
    def is_script(self) -> bool:
        return text_of(self.path, 2) == "#!"


def find_copies(
    settings: Settings, on_path: Sequence[Path], ours: Mapping[Path, Version], packages: Sequence[Package]
) -> list[Copy]:
    """PATH's copies in order, then nsysup's, then those in the usual folders. Each file appears once."""
    patterns = list(_USUAL_PLACES)
    for prefix in filter(None, map(settings.environ.get, _PREFIX_VARIABLES)):
        patterns += [f"{glob.escape(prefix)}/{pattern}" for pattern in _IN_PREFIX]
    usual = [Path(found) for pattern in patterns for found in sorted(glob.glob(pattern))]
    # A full install also carries other processors' targets, which are no copies of their own.
    usual = [path for path in usual if path.parent.name in ("bin", settings.host.target_folder)]
    usual += [package.prefix / "bin/nsys" for package in packages if package.name == NSYS_CLI]
    versions = {path.resolve(): version for path, version in ours.items()}
    paths: dict[Path, Path] = {}
    for path in filter(os.path.isfile, (*on_path, *ours, *usual)):
        paths.setdefault(path.resolve(), path)

    def examine(real: Path, path: Path) -> Copy:
        if real in versions:
            return Copy(path, OURS, versions[real], path in on_path, None)
        package = next((each for each in packages if each.name == NSYS_CLI and each.owns(path)), None)
        answer = nsys_tree.ask_version(path, settings.environ, TIMEOUT)
        origin = PIP if package else _origin(path, settings)
        return Copy(path, origin, _version(real, answer, package), path in on_path, answer, package)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(examine, paths, paths.values()))


def _version(real: Path, answer: Result, package: Package | None) -> Version | None:
    found = nsys_tree.version_in(answer.output) if answer.ok else None
    found = found or (parse_name(package.version) if package else None)
    if found:
        return found[0]
    return nsys_tree.version_built_in(real) if elf.machine_of(real) else None


def _origin(path: Path, settings: Settings) -> str:
    real = path.resolve()
    both = f"{path} {real}".lower()
    # Lmod and Environment Modules both count the PATH entries that modules added.
    counted = (settings.environ.get(name, "") for name in ("__LMOD_REF_COUNT_PATH", "__MODULES_SHARE_PATH"))
    modules = [name.lower() for name in settings.environ.get("LOADEDMODULES", "").split(":") if name]
    named_like_module = any(name in both or name.replace("/", "-") in both for name in modules)
    signs = {
        "Nsight Compute": "nsight-compute" in both or "nsight_compute" in both,
        "module": bool(modules) and (named_like_module or any(f"{path.parent}:" in text for text in counted)),
        "conda": any(os.path.isdir(parent / "conda-meta") for parent in path.parents[:4]),
        "HPC SDK": "hpc_sdk" in both or "/profilers/nsight_systems" in both,
        "CUDA toolkit": "/cuda" in both or os.path.exists(path.parent / "nvcc"),
        "apt": ("/usr/lib/" in both and "/nsight-systems/" in both) or _is_in_dpkg(real),
    }
    return next((origin for origin, is_seen in signs.items() if is_seen), "other")


def _is_in_dpkg(real: Path) -> bool:
    lists = glob.glob("/var/lib/dpkg/info/nsight-systems*.list")
    return any(f"{real}\n" in text_of(file, limit=-1) for file in lists)
