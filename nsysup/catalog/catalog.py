"""The set of known releases, and how new knowledge joins it."""

from collections.abc import Iterable
from typing import NamedTuple

from nsysup.catalog.releases import Release, Source
from nsysup.platforms import CUPTI, Arch, Tool
from nsysup.versions import Spec, Version

Key = tuple[str, Version, str]


class Toolkit(NamedTuple):
    """A CUDA release, and the driver, nsys and CUPTI that came with it."""

    cuda: Version
    driver_branch: Version | None
    nsys: Version | None
    cupti: Version | None


class Catalog:
    def __init__(
        self, releases: Iterable[Release] = (), toolkits: Iterable[Toolkit] = (), listed: Iterable[Key] = ()
    ) -> None:
        self.releases: dict[Key, Release] = {}
        for release in releases:
            known = self.releases.get(release.key)
            self.releases[release.key] = _merge_release(known, release) if known else release
        self.toolkits = {toolkit.cuda: toolkit for toolkit in toolkits}
        # What a mirror's own indexes offer. A mirror often holds only a few releases.
        self.listed = frozenset(listed)

    def learning(self, news: "Catalog") -> "Catalog":
        """This catalogue plus what `news` adds. Nothing known is replaced, least of all a checksum."""
        return Catalog(
            [*self.releases.values(), *news.releases.values()],
            [*news.toolkits.values(), *self.toolkits.values()],
            news.listed or self.listed,
        )

    def of(self, tool: Tool, arch: Arch) -> list[Release]:
        """Oldest first."""
        found = (each for each in self.releases.values() if each.tool is tool and each.arch is arch)
        return sorted(found, key=lambda release: release.version)

    def matching(self, spec: Spec, arch: Arch) -> list[Release]:
        """Oldest first. If the mirror lists any match, only those: the others would answer 404."""
        found = [release for release in self.of(spec.tool, arch) if spec.matches(release.version)]
        return [release for release in found if release.key in self.listed] or found

    def cuda_level(self, tool: Tool, version: Version) -> tuple[Version | None, bool]:
        """The newest CUDA that a release knows, and whether that is only an estimate."""
        if tool is CUPTI:
            return version[:2], False
        measured = [(each.nsys, each.cuda[:2]) for each in self.toolkits.values() if each.nsys]
        measured += [
            (each.version, each.cuda)
            for each in self.releases.values()
            if each.tool is tool and each.cuda and not each.cuda_estimated
        ]
        if exact := [cuda for other, cuda in measured if other == version]:
            return max(exact), False
        # What an earlier series knew, a later one knows. So does a later build of one patch, but no more:
        # the toolkit's 2025.6.3 knows CUDA 13.2, and the standalone 2025.6.1 only 13.1.
        earlier = (cuda for other, cuda in measured if other[:2] < version[:2] or version[:3] <= other <= version)
        return max(earlier, default=None), True

    def with_cuda_levels(self) -> "Catalog":
        def levelled(release: Release) -> Release:
            if release.cuda and not release.cuda_estimated:
                return release
            cuda, estimated = self.cuda_level(release.tool, release.version)
            return release._replace(cuda=cuda, cuda_estimated=estimated)

        return Catalog(map(levelled, self.releases.values()), self.toolkits.values(), self.listed)

    def cuda_of_driver(self, driver: Version) -> Version | None:
        """The CUDA level of a driver's branch, for when its libcuda cannot be asked."""
        toolkits = (each for each in self.toolkits.values() if each.driver_branch)
        return max((each.cuda[:2] for each in toolkits if (each.driver_branch or ()) <= driver), default=None)


def _merge_release(known: Release, new: Release) -> Release:
    sources = {source.file.lower(): source for source in known.sources}
    for source in new.sources:
        old = sources.get(source.file.lower())
        sources[source.file.lower()] = _merge_source(old, source) if old else source
    is_better = new.cuda and (not known.cuda or (known.cuda_estimated and not new.cuda_estimated))
    level = new if is_better else known
    return known._replace(
        build=known.build or new.build,
        sources=tuple(sources.values()),
        cuda=level.cuda,
        cuda_estimated=level.cuda_estimated,
    )


def _merge_source(known: Source, new: Source) -> Source:
    vouched = known if known.sha256 else new
    return known._replace(
        places=tuple(dict.fromkeys(known.places + new.places)),
        sha256=vouched.sha256,
        sha256_by=vouched.sha256_by,
        size=known.size or new.size,
    )
