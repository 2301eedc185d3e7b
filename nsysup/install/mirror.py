"""Fill a folder that serves as NSYSUP_MIRROR: files where NVIDIA's host has them, and one index."""

from pathlib import Path
from typing import NamedTuple

from nsysup.catalog import storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.releases import FLAT_FOLDER, FileKind, Release, ReleaseFile, file_at
from nsysup.errors import NsysupError
from nsysup.fetch.download import Download
from nsysup.install.download import download_and_verify, from_first_artifact
from nsysup.install.plan import Plan, with_plan
from nsysup.install.request import InstallRequest
from nsysup.sources.nvidia import NvidiaSource, Place, places_of
from nsysup.sources.source import Artifact, OpenedArtifact, SourceContext
from nsysup.store.store import Stores
from nsysup.system import owner
from nsysup.system.arch import Arch
from nsysup.system.debug import ignoring
from nsysup.system.files import make_folder, names_in, read_chunks, remove_tree, sha256_of, write_whole
from nsysup.system.urls import redacted
from nsysup.tools.spec import Spec
from nsysup.unpack import archive
from nsysup.unpack.errors import UnreadableInstaller

_WORK_PREFIX = ".nsysup-work-"


class Mirrored(NamedTuple):
    release: Release
    file: ReleaseFile
    is_new: bool


class Mirror:
    def __init__(self, folder: Path, context: SourceContext, *, cli_only: bool) -> None:
        self._folder = folder
        self._context = context
        self._source = NvidiaSource(context)
        self._cli_only = cli_only

    def add(self, spec: Spec, arch: Arch) -> Mirrored:
        for name in names_in(self._folder):
            if name.startswith(_WORK_PREFIX) and owner.is_abandoned(self._folder / name):
                remove_tree(self._folder / name)
        # Forced, because what a store has installed is no matter here.
        request = InstallRequest(spec, arch, self._source, cli_only=self._cli_only, force=True)
        return with_plan(request, Stores(self._context.settings), self._add_planned)

    def _add_planned(self, plan: Plan) -> Mirrored:
        assert plan.offer and plan.offer.release
        release = plan.offer.release
        held = self._intact_files(release)
        for file in held.values():
            if self._cli_only or file.kind is not FileKind.CLI_DEB:
                return Mirrored(release, file, is_new=False)
        places = {place.url: place for place in places_of(release, self._context.settings.mirror)}

        def fetch(artifact: Artifact) -> Mirrored:
            place = places[artifact.location]
            if file := held.get(place.file.name.lower()):
                return Mirrored(release, file, is_new=False)
            return Mirrored(release, self._download(place), is_new=True)

        mirrored = from_first_artifact(self._source, plan.offer, fetch)
        held[mirrored.file.name.lower()] = mirrored.file
        self._record(release._replace(files=tuple(held.values())))
        return mirrored

    def _intact_files(self, release: Release) -> dict[str, ReleaseFile]:
        """Return the release's files that the folder holds undamaged, by lower-case name."""
        recorded = self._read_index().releases.get(release.key)
        files = recorded.files if recorded else ()
        # The index's own word is not enough where the catalogue knows the file's checksum.
        known = {file.name.lower(): file.sha256 for file in release.files if file.sha256_by != "mirror"}
        trusted = [file for file in files if known.get(file.name.lower()) in (None, file.sha256)]
        return {file.name.lower(): file for file in trusted if self._is_intact(file)}

    def _is_intact(self, file: ReleaseFile) -> bool:
        return bool(file.places and file.sha256) and sha256_of(self._folder / file.places[0]) == file.sha256

    def _download(self, place: Place) -> ReleaseFile:
        path = f"{FLAT_FOLDER}/{place.file.name}" if "://" in place.path else place.path
        work = self._folder / f"{_WORK_PREFIX}{owner.token()}"
        draft = work / "file"
        checksum = place.artifact.checksum

        def save(download: Download) -> None:
            remove_tree(work)
            make_folder(work)
            download.save_as(draft)
            if not checksum:  # Then reading it through is all that keeps a sign-in page out of the mirror.
                with ignoring(UnreadableInstaller):
                    archive.check(read_chunks(draft), work / "check")

        try:
            # The cache serves only to resume a broken download.
            opened = OpenedArtifact(place.url, redacted(place.url), may_cache=False)
            sha256 = download_and_verify(opened, checksum, save, self._context)
            make_folder((self._folder / path).parent)
            draft.chmod(0o644)
            size = draft.replace(self._folder / path).stat().st_size
        finally:
            remove_tree(work)
        file = file_at(place.file.kind, path)
        return file._replace(sha256=sha256, sha256_by=place.file.sha256_by or "mirror", size=size)

    def _read_index(self) -> Catalog:
        path = self._folder / storage.MIRROR_INDEX
        try:
            return storage.parse(path.read_bytes()) if path.exists() else Catalog()
        except ValueError as error:
            raise NsysupError(f"cannot read {path}: {error}", "Upgrade nsysup, or remove that file.") from error

    def _record(self, release: Release) -> None:
        path = self._folder / storage.MIRROR_INDEX
        index = storage.mirror_index_with(release, path.read_bytes() if path.exists() else None)
        write_whole(self._folder / "SHA256SUMS", storage.checksum_list(index))
        write_whole(path, index)
