"""From a SPEC to a release, asking the indexes only when the catalogue falls short."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from nsysup.catalog import storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.releases import Release, implied_release
from nsysup.catalog.suitability import Hardware, best
from nsysup.errors import NsysupError, UsageError
from nsysup.events import Events
from nsysup.operations.request import NoChecksum
from nsysup.platforms import ARCHES, Arch
from nsysup.settings import Settings
from nsysup.versions import AUTO, SYSTEM, Spec, dotted

Result = TypeVar("Result")


def hardware_for_auto(given: Hardware, settings: Settings) -> Hardware:
    """The flags describe the machine that will run it, so with --cuda this one is not asked."""
    from nsysup.operations import hardware

    found = given if given.cuda else hardware.detect(settings, thorough=True)
    if not found.cuda:
        hint = "Name the CUDA level of the machine that will run it, as in `nsysup install auto --cuda 12.8`."
        raise NsysupError("`auto` needs a driver, and no NVIDIA driver answered here", hint)
    return Hardware(found.cuda, given.compute_capability or found.compute_capability)


class Resolver:
    """One command's view of the catalogue. Each index is asked at most once."""

    def __init__(self, settings: Settings, events: Events, hardware: Hardware, *, use_cache: bool = True) -> None:
        self._settings = settings
        self._events = events
        self.hardware = hardware
        self._use_cache = use_cache
        self._asked_mirror = not settings.mirror
        self._asked_all = False
        self._failure: NsysupError | None = None

    @cached_property
    def catalog(self) -> Catalog:
        return storage.load(self._settings)

    def known(self, spec: Spec, arch: Arch) -> Release | None:
        """The release as far as is known without the network."""
        if spec.keyword == SYSTEM:
            raise UsageError("`system` is not a release", "To go back to it, run `nsysup use system`.")
        matches = self.catalog.matching(spec, arch)
        if spec.keyword == AUTO:
            self.hardware = hardware_for_auto(self.hardware, self._settings)
            return best(matches, self.hardware)
        if spec.build and not spec.is_exact:
            matches = [release for release in matches if release.build == spec.build]
        if not matches:
            return implied_release(spec, arch)
        return matches[-1]._replace(build=spec.build or matches[-1].build)

    def resolve(self, spec: Spec, arch: Arch) -> Release:
        """The release to download. A mirror's own index goes first, since it has the checksums."""
        if not self._asked_mirror:
            self._ask(mirror_index_only=True)
        release = self.known(spec, arch)
        if release is None and self.refresh():
            release = self.known(spec, arch)
        if release is None:
            raise self._unknown(spec, arch)
        return release

    def attempt(self, spec: Spec, arch: Arch, action: Callable[[Release], Result]) -> Result:
        """Act on the release. The indexes may know another file of it, or that a mirror has only an older match."""
        from nsysup.fetch.errors import NotFound

        release = self.resolve(spec, arch)
        try:
            return action(release)
        except (NotFound, NoChecksum):
            if not self.refresh() or (other := self.resolve(spec, arch)) == release:
                raise
        return action(other)

    def refresh(self) -> bool:
        """Read the indexes, unless that was done. Says whether it did."""
        if self._asked_all:
            return False
        self._events.note("Looking for new releases")
        self._ask(mirror_index_only=False)
        return True

    def _ask(self, *, mirror_index_only: bool) -> None:
        from nsysup.fetch.errors import NotFound
        from nsysup.operations import refresh

        result = refresh.refresh(self.catalog, self._settings, mirror_index_only=mirror_index_only)
        self.catalog = result.catalog
        self._asked_mirror = True
        self._asked_all = bool(result.read) or not mirror_index_only
        if not result.read:
            self._failure = next((e for e in result.failed.values() if not isinstance(e, NotFound)), None)
        elif self._use_cache:
            with suppress(OSError):  # A read-only home must not stop an install.
                refresh.remember(result.catalog, self._settings)

    def _unknown(self, spec: Spec, arch: Arch) -> NsysupError:
        if spec.keyword == AUTO:
            hint = f"See `nsysup list --available --arch {arch}`."
            return NsysupError(f"no {spec.tool} release for {arch} suits this driver and GPU", hint)
        versions = [release.version for release in self.catalog.matching(Spec(spec.tool), arch)]
        nearest = [each for each in versions if each < spec.prefix][-3:]
        nearest += [each for each in versions if each > spec.prefix][:3]
        hints = [f"The nearest are {', '.join(map(dotted, nearest))}. See `nsysup list --available`."]
        hints += [f"It exists for {other}." for other in ARCHES if self.catalog.matching(spec, other)]
        if self._failure:
            hints.append(f"No index could be read, so it may be new: {self._failure.message}")
        return NsysupError(f"no {spec.tool} release matches {spec.version_text} for {arch}", "\n".join(hints))
