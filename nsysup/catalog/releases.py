"""A release, and the files that it can be installed from."""

from typing import NamedTuple

from nsysup.platforms import CUPTI, Arch, Tool
from nsysup.urls import NVIDIA, file_name
from nsysup.versions import Spec, Version, dotted, full_name

FLAT_FOLDER = "devtools/nsight-systems"
REDIST_FOLDER = "compute/cuda/redist"

RUN, DEB, REDIST, CLI_DEB = "run", "deb", "redist", "cli-deb"
_FULL_ORDER = (RUN, DEB, REDIST, CLI_DEB)
_CLI_ORDER = (CLI_DEB, RUN, DEB, REDIST)


def apt_folder(arch: Arch) -> str:
    return f"devtools/repos/ubuntu2204/{arch.debian}"


class Source(NamedTuple):
    """One file. Each place is a path under NVIDIA's download host, or a URL on another host."""

    kind: str
    file: str
    places: tuple[str, ...] = ()
    sha256: str | None = None
    sha256_by: str | None = None  # "nvidia", "third-party" or "mirror".
    size: int | None = None


class Release(NamedTuple):
    tool: Tool
    version: Version
    arch: Arch
    build: str | None = None
    sources: tuple[Source, ...] = ()
    cuda: Version | None = None
    cuda_estimated: bool = False

    @property
    def key(self) -> tuple[str, Version, str]:
        return self.tool.name, self.version, self.arch.name

    @property
    def spec(self) -> Spec:
        return Spec(self.tool, self.version)

    def __str__(self) -> str:
        return f"{self.tool} {dotted(self.version)} ({self.arch})"


class Candidate(NamedTuple):
    """One location to try for a source."""

    source: Source
    place: str
    url: str


def source_at(kind: str, place: str) -> Source:
    return Source(kind, file_name(place), (place.removeprefix(f"{NVIDIA}/"),))


def redist_source(tool: Tool, version: Version, arch: Arch) -> Source:
    component = tool.redist_component
    name = f"{component}-linux-{arch}-{dotted(version)}-archive.tar.xz"
    return source_at(REDIST, f"{REDIST_FOLDER}/{component}/linux-{arch}/{name}")


def implied_release(spec: Spec, arch: Arch) -> Release | None:
    """The release that a SPEC locates by itself, whether or not the catalogue has heard of it."""
    if not spec.is_exact:
        return None
    if spec.tool is CUPTI:
        source = redist_source(CUPTI, spec.prefix, arch)
        return Release(CUPTI, spec.prefix, arch, sources=(source,), cuda=spec.prefix[:2])
    return Release(spec.tool, spec.prefix, arch, spec.build) if spec.build else None


def candidates(release: Release, mirror: str | None, *, cli_only: bool = False) -> list[Candidate]:
    """Every location of a release, in the order to try. With a mirror, no other host appears."""
    order = _CLI_ORDER if cli_only else _FULL_ORDER
    found: dict[str, Candidate] = {}
    for source in sorted(_with_flat_installer(release), key=lambda source: order.index(source.kind)):
        places = [place for place in source.places if not (mirror and "://" in place)]
        if not places:
            # Only the file's name is known, so look in the folders that hold files of its kind.
            places = [f"{FLAT_FOLDER}/{source.file}"]
            places += [f"{apt_folder(release.arch)}/{source.file}"] if source.kind != RUN else []
        for place in places:
            url = place if "://" in place else f"{mirror or NVIDIA}/{place}"
            found.setdefault(url, Candidate(source, place, url))
    return list(found.values())


def _with_flat_installer(release: Release) -> list[Source]:
    """A build suffix names a `.run` in the flat folder, which comes before its other places."""
    if not release.build:
        return list(release.sources)
    name = f"{release.arch.installer_prefix}-{full_name(release.version, release.build)}.run"
    known = next((source for source in release.sources if source.file.lower() == name.lower()), None)
    installer = known or Source(RUN, name)
    first = installer._replace(places=(f"{FLAT_FOLDER}/{name}", *installer.places))
    return [first, *(source for source in release.sources if source is not known)]
