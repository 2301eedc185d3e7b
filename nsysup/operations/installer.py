"""Carry one request through fetch, unpack and store."""

from contextlib import AbstractContextManager
from pathlib import Path

from nsysup.catalog.releases import CLI_DEB, Candidate, Release
from nsysup.events import Events
from nsysup.operations import pip_source
from nsysup.operations.finish_tree import finish_tree
from nsysup.operations.obtain import Checksum, checksum_of, from_first_place
from nsysup.operations.publish import publish
from nsysup.operations.request import NoChecksum, Request
from nsysup.operations.resolve import Resolver
from nsysup.operations.stage import Staged, stage
from nsysup.settings import Settings
from nsysup.store import lock, staging
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.urls import file_name, redacted
from nsysup.versions import AUTO, Spec, dotted


class Installer:
    def __init__(
        self, request: Request, resolver: Resolver, settings: Settings, stores: Stores, events: Events
    ) -> None:
        self._request = request
        self._resolver = resolver
        self._settings = settings
        self._stores = stores
        self._events = events
        self._given = Checksum(request.sha256, "user") if request.sha256 else None

    def run(self) -> tuple[Installation, bool]:
        """Gives the installation, and whether this run made it."""
        request, spec = self._request, self._request.spec
        self._stores.own.create()
        if spec is None or request.location or request.via_pip:
            return self._from_one_file()
        return self._resolver.attempt(spec, request.arch, self._from_release)

    def _from_release(self, release: Release) -> tuple[Installation, bool]:
        request = self._request
        places = request.places(release, self._settings.mirror)
        wanted = release.spec._replace(build=release.build)
        with self._lock(wanted):
            present = self._stores.find(release.spec, request.arch)
            if present and request.is_met_by(present):
                return present, False
            with staging.work_folder(self._stores.own) as work:

                def attempt(place: Candidate) -> tuple[Staged, bool]:
                    staged = self._stage(place.url, self._given or checksum_of(place), work)
                    return staged, place.source.kind == CLI_DEB

                staged, is_cli_package = from_first_place(release, places, attempt, self._settings)
                if is_cli_package and not request.cli_only:
                    self._events.warn(f"only the CLI package of {release} was found, so it has no nsys-ui")
                return self._publish(staged, wanted, work)

    def _from_one_file(self) -> tuple[Installation, bool]:
        request, spec = self._request, self._request.spec
        if spec and spec.keyword == AUTO and request.via_pip:
            spec = Spec(spec.tool, self._resolver.resolve(spec, request.arch).version[:2])
        checksum = self._given or (self._known_checksum(request.location) if request.location else None)
        if request.require_checksum and not checksum:
            raise NoChecksum(redacted(request.location or "a wheel from pip"))
        with self._lock(spec), staging.work_folder(self._stores.own) as work:
            present = self._stores.find(spec, request.arch) if spec and spec.is_exact else None
            if present and request.is_met_by(present):
                return present, False
            if request.location:
                # With no checksum, nothing says that the URL will hold the same file next time.
                staged = self._stage(request.location, checksum, work, keep=checksum is not None)
            else:
                assert spec
                wheel = pip_source.download_wheel(
                    spec, request.arch, work, self._settings, self._events, cache=request.use_cache
                )
                staged = self._stage(str(wheel), checksum, work)._replace(source=f"pip:{wheel.name}")
            return self._publish(staged, spec, work)

    def _known_checksum(self, location: str) -> Checksum | None:
        """A file under one of NVIDIA's names must be that file, wherever it came from."""
        name = file_name(location).lower()
        sources = (each for release in self._resolver.catalog.releases.values() for each in release.sources)
        known = (Checksum(each.sha256, each.sha256_by) for each in sources if each.sha256 and each.file.lower() == name)
        return next(known, None)

    def _lock(self, spec: Spec | None) -> AbstractContextManager[None]:
        name = f"{spec.tool}-{dotted(spec.prefix)}-{self._request.arch}" if spec else "file"
        wait = self._settings.seconds("NSYSUP_LOCK_TIMEOUT", lock.DEFAULT_WAIT_SECONDS)
        what = f"{spec.tool} {spec.version_text}" if spec else "from a file"
        return lock.one_at_a_time(self._stores.own, name, what, wait, self._events)

    def _stage(self, location: str, checksum: Checksum | None, work: Path, *, keep: bool = True) -> Staged:
        cache_dir = self._settings.cache_dir if self._request.use_cache else None
        cli_only = self._request.cli_only
        return stage(
            location,
            checksum,
            work,
            self._settings,
            self._events,
            cli_only=cli_only,
            cache_dir=cache_dir,
            keep=keep,
        )

    def _publish(self, staged: Staged, wanted: Spec | None, work: Path) -> tuple[Installation, bool]:
        request = self._request
        # From the catalogue, the CLI package answers a full request only when there is no other.
        cli_only = request.cli_only or bool(request.location and "systems-cli" in staged.unpacked.label)
        identity = finish_tree(staged, wanted, request.arch, self._settings, self._events, cli_only=cli_only)
        present = self._stores.find(Spec(identity.tool, identity.version), request.arch)
        if present and request.is_met_by(present):
            return present, False
        spec = Spec(identity.tool, identity.version, identity.build)
        return publish(staged.product.tree, spec, request.arch, work, self._settings, self._stores, force=request.force)
