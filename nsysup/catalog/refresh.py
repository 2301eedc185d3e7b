"""Learn of new releases from NVIDIA's indexes, or a mirror's."""

import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar

from nsysup.catalog import indexes, storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.releases import (
    FLAT_FOLDER,
    NVIDIA_HOST,
    REDIST_FOLDER,
    Release,
    ReleaseFile,
    ReleaseKey,
    apt_folder,
)
from nsysup.errors import NsysupError
from nsysup.fetch.download import read_small
from nsysup.fetch.errors import NotFound
from nsysup.fetch.http import Http
from nsysup.settings import Settings
from nsysup.system.arch import ARCHES, Arch
from nsysup.system.debug import debug
from nsysup.system.files import write_whole
from nsysup.system.urls import local_path
from nsysup.tools import TOOL_BY_NAME
from nsysup.unpack.limits import MAX_INDEX_BYTES
from nsysup.versions import Version, dotted

_MAX_NEW_MANIFESTS = 200
_Item = TypeVar("_Item")
_Jobs = dict[str, Callable[[], Catalog]]


class Refreshed(NamedTuple):
    catalog: Catalog
    new: list[Release]
    read: list[str]
    failed: dict[str, NsysupError]
    conflicts: list[str]  # Files whose checksum in an index differs from the known one.


def refresh(known: Catalog, settings: Settings, *, mirror_index_only: bool = False) -> Refreshed:
    """Read every index, each by itself, so that one being down or changed stops no other."""
    folder = local_path(settings.mirror) if settings.mirror else None
    if folder and not folder.is_dir():
        raise NsysupError(f"NSYSUP_MIRROR names {folder}, which is no folder", "Check it, and that it is mounted.")
    with closing(Http(settings)) as http:
        reader = _IndexReader(http, settings.mirror or NVIDIA_HOST, known)
        indexes_read = reader.read_all({"the mirror's index": reader.mirror_index} if settings.mirror else {})
        # A mirror that nsysup made has that one index. Any other has NVIDIA's in its place.
        if not indexes_read and not mirror_index_only:
            reader.failed = {name: error for name, error in reader.failed.items() if not isinstance(error, NotFound)}
            jobs: _Jobs = {"the flat folder": reader.flat_folder, "the redist folder": reader.redist_folder}
            jobs |= {f"the apt index for {arch}": partial(reader.apt_index, arch) for arch in ARCHES}
            indexes_read = reader.read_all(jobs)
    debug("read %s; failed: %s", list(indexes_read), {name: error.message for name, error in reader.failed.items()})
    parts = indexes_read.values()
    listed = [key for part in parts for key in (*part.releases, *part.listed)] if settings.mirror else []
    learned = _joined(parts, listed)
    catalog = known.merged_with(learned).with_cuda_levels()
    new = [catalog.releases[key] for key in sorted(catalog.releases) if key not in known.releases]
    return Refreshed(catalog, new, list(indexes_read), reader.failed, _conflicts(known, learned))


def remember(catalog: Catalog, settings: Settings) -> None:
    """Keep what the shipped catalogue lacks, for later commands."""
    shipped = storage.shipped()
    releases = (
        release._replace(files=tuple(map(_without_other_hosts, release.files)))
        for key, release in catalog.releases.items()
        if release != shipped.releases.get(key) or key in catalog.listed
    )
    path = storage.refreshed_file(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, storage.render(Catalog(releases, catalog.toolkits.values(), catalog.listed)))


def _without_other_hosts(file: ReleaseFile) -> ReleaseFile:
    """Only the shipped catalogue may name a place on another host."""
    return file._replace(places=tuple(place for place in file.places if "://" not in place))


def _joined(parts: Collection[Catalog], listed: Iterable[ReleaseKey]) -> Catalog:
    releases = (release for part in parts for release in part.releases.values())
    toolkits = (toolkit for part in parts for toolkit in part.toolkits.values())
    return Catalog(releases, toolkits, listed)


def _conflicts(known: Catalog, learned: Catalog) -> list[str]:
    trusted = {file.name.lower(): file.sha256 for file in known.files()}
    claimed = (file for file in learned.files() if file.sha256)
    return [file.name for file in claimed if trusted.get(file.name.lower()) not in (None, file.sha256)]


class _IndexReader:
    def __init__(self, http: Http, base: str, known: Catalog) -> None:
        self._http = http
        self._base = base
        self._known = known
        self.failed: dict[str, NsysupError] = {}

    def read_all(self, jobs: _Jobs) -> dict[str, Catalog]:
        """Return what each job read, by its name. The jobs that fail go into `failed`."""
        catalogs = {}
        with ThreadPoolExecutor(4) as pool:
            running = {name: pool.submit(job) for name, job in jobs.items()}
            for name, future in running.items():
                try:
                    catalogs[name] = future.result()
                except NsysupError as error:
                    self.failed[name] = error
                except (ValueError, OSError, EOFError, zlib.error) as error:
                    self.failed[name] = NsysupError(f"it cannot be read: {error}")
        return catalogs

    def mirror_index(self) -> Catalog:
        return storage.parse(self._text(storage.MIRROR_INDEX).encode())

    def flat_folder(self) -> Catalog:
        return Catalog(_not_empty(indexes.read_flat_index(self._text(f"{FLAT_FOLDER}/"))))

    def apt_index(self, arch: Arch) -> Catalog:
        try:
            text = self._text(f"{apt_folder(arch)}/Packages.gz")
        except NotFound:
            text = self._text(f"{apt_folder(arch)}/Packages")
        return Catalog(_not_empty(indexes.read_apt_index(text, arch)))

    def redist_folder(self) -> Catalog:
        labels = _not_empty(indexes.read_redist_index(self._text(f"{REDIST_FOLDER}/")))
        known = {label: self._known.toolkits[label] for label in labels if label in self._known.toolkits}
        # A manifest never changes, so it is read only while a tool's version in it is unknown.
        complete = {label for label, toolkit in known.items() if toolkit.versions.keys() >= TOOL_BY_NAME.keys()}
        unread = [label for label in labels if label not in complete][-_MAX_NEW_MANIFESTS:]
        jobs: _Jobs = {f"the manifest of CUDA {dotted(label)}": partial(self._manifest, label) for label in unread}
        listed = [
            ReleaseKey(tool_name, version, arch.name)
            for toolkit in known.values()
            for tool_name, version in toolkit.versions.items()
            for arch in ARCHES
        ]
        return _joined(self.read_all(jobs).values(), listed)

    def _manifest(self, label: Version) -> Catalog:
        return indexes.read_redist_manifest(self._text(f"{REDIST_FOLDER}/redistrib_{dotted(label)}.json"), label)

    def _text(self, path: str) -> str:
        data = read_small(self._http, f"{self._base}/{path}", MAX_INDEX_BYTES)
        if data.startswith(b"\x1f\x8b"):
            data = gzip.open(io.BytesIO(data)).read(MAX_INDEX_BYTES + 1)  # noqa: SIM115 (it is in memory)
            if len(data) > MAX_INDEX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_INDEX_BYTES >> 20} MiB")
        return data.decode("utf-8-sig", errors="replace")


def _not_empty(items: list[_Item]) -> list[_Item]:
    if not items:
        raise ValueError("it lists nothing that nsysup recognises")
    return items
