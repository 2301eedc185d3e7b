"""CUPTI, the library through which nsys traces CUDA. Its version's first two numbers are its CUDA level."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from nsysup.settings import Settings
from nsysup.system.arch import SBSA, X86_64, Arch
from nsysup.system.files import make_folder, names_in, text_of
from nsysup.tools.suitability import TURING, Hardware, Objection, unsupported_gpu
from nsysup.tools.tool import LibraryTool, Product
from nsysup.versions import FullVersion, Version, dotted, numbers

_FIRST_WITHOUT_VOLTA = (13,)
BUNDLED_NAME = {X86_64: "libcupti.so", SBSA: "libcupti-sbsa.so"}
_COMPANIONS = ("libnvperf", "libpcsampling")  # CUPTI loads these from its own folder.
_VERSION_IN_NAME = r"cupti.*?-([0-9]{1,2}\.[0-9]+\.[0-9]+)(?![0-9])"

_ASK_LIBRARY = """
import ctypes, sys
number = ctypes.c_uint()
ctypes.CDLL(sys.argv[1]).cuptiGetVersion(ctypes.byref(number))
print(number.value)
"""
_ASK_TIMEOUT = 4.0
# cuptiGetVersion's answers, from cupti_version.h. From CUDA 13 they spell the version: 130100 is 13.1.
_CUDA_12_MINOR = {19: 0, 20: 2, 21: 3, 22: 4, 23: 5, 24: 6, 26: 8, 27: 9, 28: 9}
_FIRST_SPELLED_ANSWER = 130000


class _Cupti(LibraryTool):
    name = "cupti"
    title = "NVIDIA CUPTI"
    name_pattern = r"(?:cuda[_-])?cupti(?:[_-]cu[0-9]{2})?"
    variable = "NSYSUP_CUPTI_VERSION"
    version_length = 3
    example_version = "13.0.85"
    licence = "NVIDIA's CUDA Toolkit licence"
    download_page = "https://developer.nvidia.com/nsight-systems"
    redist_component = "cuda_cupti"
    has_every_release_in_redist = True
    folder_variable = "NSYS_CUPTI_LIBRARY_PATH"
    link_folder = "nsys"

    def could_have(self, version: Version) -> bool:
        return len(str(version[0])) <= len("13")

    def cuda_in_version(self, version: Version) -> Version | None:
        return version[:2]

    def objections(self, version: Version, cuda: Version | None, hardware: Hardware) -> list[Objection]:
        name = f"cupti {dotted(version)}"
        objections = []
        if version >= _FIRST_WITHOUT_VOLTA and hardware.has_gpu_before(TURING):
            objections.append(unsupported_gpu(name, hardware))
        if cuda and hardware.cuda and cuda > hardware.cuda:
            reason = f"{name} needs CUDA {dotted(cuda)}, and the driver is for CUDA {dotted(hardware.cuda)}"
            # Within one major release of CUDA, nsys itself mixes CUPTI versions.
            objections.append(Objection("cupti-mismatch", reason, is_fatal=cuda[0] != hardware.cuda[0]))
        return objections

    def binary_places(self, arch: Arch) -> tuple[str, ...]:
        return "lib/libcupti.so*", "lib64/libcupti.so*"

    def slots(self, names: Iterable[str]) -> dict[Version, str]:
        matches = (re.fullmatch(r"libcupti(?:-sbsa)?\.so\.([0-9]{1,2}\.[0-9]+)", name) for name in names)
        return {numbers(match[1]): match[0] for match in matches if match}

    def make_link_folder(self, tree: Path, library: Path, version: Version, arch: Arch) -> None:
        """Make the `libcupti.so.X.Y` that nsys looks for. Given a plain `lib/`, it traces nothing."""
        folder = tree / self.link_folder
        make_folder(folder)
        major, minor = (*version, 0)[:2]
        for stem in {"libcupti.so", BUNDLED_NAME[arch]}:
            link = folder / f"{stem}.{major}.{minor}"
            if not link.is_symlink():
                link.symlink_to(os.path.relpath(library, folder))

    def recognize(self, folder: Path, files: Sequence[str]) -> Product | None:
        libraries = [name for name in files if name.startswith("libcupti.so")]
        if folder.name in ("lib", "lib64") and libraries:
            return Product(self, folder.parent, folder / libraries[0])
        return None

    def identify(self, product: Product, arch: Arch, names: Sequence[str], settings: Settings) -> FullVersion | None:
        """Go by the package's name. The library's own name gives only a year."""
        version = _version_in_names(names)
        return FullVersion(version) if version else None

    def find_original(self, path: Path, arch: Arch) -> Path | None:
        if path.is_file():
            return path.resolve() if "cupti" in path.name else None
        trees = [path, path / "extras/CUPTI"]
        if path.name in ("lib", "lib64"):
            trees.append(path.parent)
        for tree in trees:
            if library := self.find_binary(tree, arch):
                return Path(library).resolve()
        return None

    def identify_original(self, binary: Path, arch: Arch, settings: Settings) -> FullVersion | None:
        library = binary.resolve()
        version = _recorded_version(library) or _version_in_file_name(library) or _ask_library(library, settings)
        return FullVersion(version) if version else None

    def link_original(self, tree: Path, binary: Path, version: Version, arch: Arch) -> None:
        """Link only CUPTI's own files: the original's folder may be /usr/lib, which must not be exposed whole."""
        make_folder(tree / "lib")
        for name in names_in(binary.parent):
            if name.startswith(_COMPANIONS):
                (tree / "lib" / name).symlink_to(binary.parent / name)
        soname_version = version[:2] if version < (12,) else version[:1]
        library = tree / "lib" / f"libcupti.so.{dotted(soname_version)}"
        library.symlink_to(binary)
        self.make_link_folder(tree, library, version, arch)


CUPTI = _Cupti()


def _version_in_names(names: Iterable[str]) -> Version | None:
    for name in names:
        if match := re.search(_VERSION_IN_NAME, name):
            return numbers(match[1])
    return None


def _recorded_version(library: Path) -> Version | None:
    """Return the version in the records of what installed the library: a redist archive, conda, pip or the toolkit."""
    from nsysup.system.distributions import recorded_files

    for folder in library.parents[:6]:
        names = [folder.name, *names_in(folder / "conda-meta")]
        if library.is_relative_to(folder / "nvidia"):
            wheels = folder.glob("*cupti*.dist-info")
            names += [wheel.name for wheel in wheels if library in recorded_files(wheel)]
        package_names = (name for name in names if re.search("cuda[-_]cupti", name))
        if version := _version_in_names(package_names) or _version_in_toolkit(folder):
            return version
    return None


def _version_in_toolkit(folder: Path) -> Version | None:
    import json

    try:
        return numbers(json.loads(text_of(folder / "version.json"))["cuda_cupti"]["version"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _version_in_file_name(library: Path) -> Version | None:
    match = re.fullmatch(r"libcupti(?:-sbsa)?\.so\.([0-9]{2}\.[0-9]+(?:\.[0-9]+)?)", library.name)
    return numbers(match[1]) if match else None


def _ask_library(library: Path, settings: Settings) -> Version | None:
    from nsysup.system import process

    argv: list[str | Path] = [sys.executable, "-I", "-S", "-c", _ASK_LIBRARY, library]
    answer = process.run(argv, settings.environ, timeout=_ASK_TIMEOUT).stdout.strip()
    number = int(answer) if answer.isdecimal() else 0
    if number >= _FIRST_SPELLED_ANSWER:
        return number // 10000, number // 100 % 100
    return (12, _CUDA_12_MINOR[number]) if number in _CUDA_12_MINOR else None
