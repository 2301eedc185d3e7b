"""Learn of new releases from NVIDIA's indexes, or a mirror's."""

import gzip
import io
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar

from nsysup.catalog import indexes, storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.releases import FLAT_FOLDER, REDIST_FOLDER, Release, Source, apt_folder
from nsysup.errors import NsysupError
from nsysup.fetch.download import read_small
from nsysup.fetch.errors import NotFound
from nsysup.fetch.http import Http
from nsysup.files import write_whole
from nsysup.platforms import ARCHES, CUPTI, NSYS, Arch
from nsysup.settings import Settings
from nsysup.unpack.limits import MAX_INDEX_BYTES
from nsysup.urls import NVIDIA, local_path
from nsysup.versions import Version, dotted

_MAX_NEW_MANIFESTS = 200
_Item = TypeVar("_Item")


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
        reader = _Reader(http, settings.mirror or NVIDIA, known)
        found = reader.each({"the mirror's index": reader.mirror_index} if settings.mirror else {})
        # A mirror that nsysup made has that one index. Any other has NVIDIA's in its place.
        if not found and not mirror_index_only:
            reader.failed = {name: e for name, e in reader.failed.items() if not isinstance(e, NotFound)}
            jobs: dict[str, Callable[[], Catalog]] = {
                "the flat folder": reader.flat,
                "the redist folder": reader.redist,
            }
            jobs |= {f"the apt index for {arch}": partial(reader.apt, arch) for arch in ARCHES}
            found = reader.each(jobs)
    news = Catalog(
        (release for part in found.values() for release in part.releases.values()),
        (toolkit for part in found.values() for toolkit in part.toolkits.values()),
        (key for part in found.values() for key in (*part.releases, *part.listed) if settings.mirror),
    )
    catalog = known.learning(news).with_cuda_levels()
    new = [release for key, release in sorted(catalog.releases.items()) if key not in known.releases]
    return Refreshed(catalog, new, list(found), reader.failed, _conflicts(known, news))


def remember(catalog: Catalog, settings: Settings) -> None:
    """Keep what the shipped catalogue lacks, for later commands."""
    shipped = storage.shipped()
    releases = (
        release._replace(sources=tuple(map(_learned, release.sources)))
        for key, release in catalog.releases.items()
        if release != shipped.releases.get(key) or key in catalog.listed
    )
    path = storage.refreshed_file(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, storage.render(Catalog(releases, catalog.toolkits.values(), catalog.listed)))


def _learned(source: Source) -> Source:
    """Without its places on other hosts: only the shipped catalogue may name those."""
    return source._replace(places=tuple(place for place in source.places if "://" not in place))


def _conflicts(known: Catalog, news: Catalog) -> list[str]:
    trusted = {each.file.lower(): each.sha256 for release in known.releases.values() for each in release.sources}
    claimed = (source for release in news.releases.values() for source in release.sources if source.sha256)
    return [each.file for each in claimed if trusted.get(each.file.lower()) not in (None, each.sha256)]


class _Reader:
    def __init__(self, http: Http, base: str, known: Catalog) -> None:
        self._http = http
        self._base = base
        self._known = known
        self.failed: dict[str, NsysupError] = {}

    def each(self, jobs: dict[str, Callable[[], Catalog]]) -> dict[str, Catalog]:
        found = {}
        with ThreadPoolExecutor(4) as pool:
            for name, job in {name: pool.submit(job) for name, job in jobs.items()}.items():
                try:
                    found[name] = job.result()
                except NsysupError as error:
                    self.failed[name] = error
                except (ValueError, OSError, EOFError, zlib.error) as error:
                    self.failed[name] = NsysupError(f"it cannot be read: {error}")
        return found

    def mirror_index(self) -> Catalog:
        return storage.parse(self._text(storage.MIRROR_INDEX).encode())

    def flat(self) -> Catalog:
        return Catalog(_some(indexes.read_flat_index(self._text(f"{FLAT_FOLDER}/"))))

    def apt(self, arch: Arch) -> Catalog:
        try:
            text = self._text(f"{apt_folder(arch)}/Packages.gz")
        except NotFound:
            text = self._text(f"{apt_folder(arch)}/Packages")
        return Catalog(_some(indexes.read_apt_index(text, arch)))

    def redist(self) -> Catalog:
        labels = _some(indexes.read_redist_index(self._text(f"{REDIST_FOLDER}/")))
        # A manifest never changes, so only new ones are read.
        unread = [label for label in labels if label not in self._known.toolkits][-_MAX_NEW_MANIFESTS:]
        parts = self.each({f"the manifest of CUDA {dotted(each)}": partial(self._manifest, each) for each in unread})
        toolkits = [self._known.toolkits[label] for label in labels if label in self._known.toolkits]
        listed = [
            (tool.name, version, arch.name)
            for toolkit in toolkits
            for tool, version in ((NSYS, toolkit.nsys), (CUPTI, toolkit.cupti))
            for arch in ARCHES
            if version
        ]
        return Catalog(
            (release for part in parts.values() for release in part.releases.values()),
            (toolkit for part in parts.values() for toolkit in part.toolkits.values()),
            listed,
        )

    def _manifest(self, label: Version) -> Catalog:
        return indexes.read_redist_manifest(self._text(f"{REDIST_FOLDER}/redistrib_{dotted(label)}.json"), label)

    def _text(self, path: str) -> str:
        data = read_small(self._http, f"{self._base}/{path}", MAX_INDEX_BYTES)
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_INDEX_BYTES + 1)
            if len(data) > MAX_INDEX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_INDEX_BYTES >> 20} MiB")
        return data.decode("utf-8-sig", errors="replace")


def _some(found: list[_Item]) -> list[_Item]:
    if not found:
        raise ValueError("it lists nothing that nsysup recognises")
    return found
