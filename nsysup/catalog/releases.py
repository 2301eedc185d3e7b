"""A release, the files that NVIDIA has published of it, and the folders that hold them."""

from typing import NamedTuple

from nsysup.system.arch import Arch
from nsysup.system.enums import StrEnum
from nsysup.system.urls import file_name
from nsysup.tools.spec import Spec
from nsysup.tools.suitability import Hardware, Objection
from nsysup.tools.tool import Tool
from nsysup.versions import Version, dotted

NVIDIA_HOST = "https://developer.download.nvidia.com"
FLAT_FOLDER = "devtools/nsight-systems"
REDIST_FOLDER = "compute/cuda/redist"


def apt_folder(arch: Arch) -> str:
    return f"devtools/repos/ubuntu2204/{arch.debian}"


class FileKind(StrEnum):
    RUN = "run"
    DEB = "deb"
    REDIST = "redist"
    CLI_DEB = "cli-deb"


class ReleaseFile(NamedTuple):
    kind: FileKind
    name: str
    places: tuple[str, ...] = ()  # Each a path under NVIDIA's download host, or a URL on another host.
    sha256: str | None = None
    sha256_by: str | None = None  # "nvidia", "third-party" or "mirror".
    size: int | None = None


class ReleaseKey(NamedTuple):
    tool: str
    version: Version
    arch: str


class Release(NamedTuple):
    tool: Tool
    version: Version
    arch: Arch
    build: str | None = None
    files: tuple[ReleaseFile, ...] = ()
    cuda: Version | None = None  # The newest CUDA that it knows.
    cuda_estimated: bool = False
    part_of: str | None = None  # The other product that it comes inside.

    @property
    def key(self) -> ReleaseKey:
        return ReleaseKey(self.tool.name, self.version, self.arch.name)

    @property
    def spec(self) -> Spec:
        return Spec(self.tool, self.version)

    def objections(self, hardware: Hardware) -> list[Objection]:
        return self.tool.objections(self.version, self.cuda, hardware)

    def __str__(self) -> str:
        return f"{self.tool.label(self.version, self.part_of)} ({self.arch})"


def file_at(kind: FileKind, place: str) -> ReleaseFile:
    return ReleaseFile(kind, file_name(place), (place.removeprefix(f"{NVIDIA_HOST}/"),))


def redist_file(tool: Tool, version: Version, arch: Arch) -> ReleaseFile:
    component = tool.redist_component
    name = f"{component}-linux-{arch}-{dotted(version)}-archive.tar.xz"
    return file_at(FileKind.REDIST, f"{REDIST_FOLDER}/{component}/linux-{arch}/{name}")
