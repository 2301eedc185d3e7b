"""Fill a folder that serves as NSYSUP_MIRROR: files where NVIDIA's host has them, and one index."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nsysup import owner
from nsysup.catalog import storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.releases import CLI_DEB, FLAT_FOLDER, Candidate, Release, Source, candidates, source_at
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.fetch.download import Download
from nsysup.files import make_folder, names_in, read_chunks, remove_tree, write_whole
from nsysup.operations.obtain import checksum_of, from_first_place, obtain
from nsysup.operations.resolve import Resolver
from nsysup.platforms import Arch
from nsysup.settings import Settings
from nsysup.unpack import archive
from nsysup.unpack.errors import UnreadableInstaller
from nsysup.versions import Spec

_WORK_PREFIX = ".nsysup-work-"


class Mirrored(NamedTuple):
    release: Release
    source: Source
    added: bool


class Mirror:
    def __init__(self, folder: Path, resolver: Resolver, settings: Settings, events: Events, *, cli_only: bool) -> None:
        self._folder = folder
        self._resolver = resolver
        self._settings = settings
        self._events = events
        self._cli_only = cli_only

    def add(self, spec: Spec, arch: Arch) -> Mirrored:
        for name in names_in(self._folder):
            if name.startswith(_WORK_PREFIX) and owner.is_abandoned(self._folder / name):
                remove_tree(self._folder / name)
        return self._resolver.attempt(spec, arch, self._add_release)

    def _add_release(self, release: Release) -> Mirrored:
        held = self._index().releases.get(release.key)
        intact = {each.file.lower(): each for each in (held.sources if held else ()) if self._is_intact(each)}
        if enough := [each for each in intact.values() if self._cli_only or each.kind != CLI_DEB]:
            return Mirrored(release, enough[0], added=False)

        def attempt(place: Candidate) -> Mirrored:
            if source := intact.get(place.source.file.lower()):
                return Mirrored(release, source, added=False)
            return Mirrored(release, self._download(place), added=True)

        places = candidates(release, self._settings.mirror, cli_only=self._cli_only)
        result = from_first_place(release, places, attempt, self._settings)
        self._record(release._replace(sources=tuple((intact | {result.source.file.lower(): result.source}).values())))
        return result

    def _download(self, place: Candidate) -> Source:
        inner = f"{FLAT_FOLDER}/{place.source.file}" if "://" in place.place else place.place
        work = self._folder / f"{_WORK_PREFIX}{owner.token()}"

        def save(download: Download) -> None:
            remove_tree(work)
            make_folder(work)
            with (work / "file").open("wb") as file:
                file.writelines(download.chunks)
            # With no checksum, reading it through is all that keeps a sign-in page out of the mirror.
            with suppress(UnreadableInstaller):
                if not place.source.sha256:
                    archive.check(read_chunks(work / "file"), work / "check")

        try:
            cache_dir = self._settings.cache_dir  # Only so that a broken download resumes.
            _, digest = obtain(
                place.url, checksum_of(place), save, self._settings, self._events, cache_dir=cache_dir, keep=False
            )
            make_folder((self._folder / inner).parent)
            (work / "file").chmod(0o644)
            size = (work / "file").replace(self._folder / inner).stat().st_size
        finally:
            remove_tree(work)
        return source_at(place.source.kind, inner)._replace(
            sha256=digest, sha256_by=place.source.sha256_by or "mirror", size=size
        )

    def _is_intact(self, source: Source) -> bool:
        digest = hashlib.sha256()
        with suppress(OSError, IndexError):
            for chunk in read_chunks(self._folder / source.places[0]):
                digest.update(chunk)
        return digest.hexdigest() == source.sha256

    def _index(self) -> Catalog:
        path = self._folder / storage.MIRROR_INDEX
        try:
            return storage.parse(path.read_bytes()) if path.exists() else Catalog()
        except ValueError as error:
            raise NsysupError(f"cannot read {path}: {error}", "Upgrade nsysup, or remove that file.") from error

    def _record(self, release: Release) -> None:
        releases = (self._index().releases | {release.key: release}).values()
        sums = sorted(f"{source.sha256}  {source.places[0]}\n" for each in releases for source in each.sources)
        write_whole(self._folder / "SHA256SUMS", "".join(sums).encode())
        write_whole(self._folder / storage.MIRROR_INDEX, storage.render(Catalog(releases)))
