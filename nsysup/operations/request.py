"""What a user asked `install` for."""

from typing import NamedTuple

from nsysup.catalog.releases import Candidate, Release, candidates
from nsysup.errors import NsysupError
from nsysup.platforms import Arch
from nsysup.store import receipt
from nsysup.store.installation import Installation
from nsysup.versions import Spec


class NoChecksum(NsysupError):
    def __init__(self, what: str) -> None:
        super().__init__(f"no SHA-256 is known for {what}", "Give one with --sha256, or drop --require-checksum.")


class Request(NamedTuple):
    spec: Spec | None  # None only with a location.
    arch: Arch
    location: str | None = None
    via_pip: bool = False
    from_pin: bool = False
    sha256: str | None = None
    require_checksum: bool = False
    cli_only: bool = False
    force: bool = False
    use_cache: bool = True
    use: bool = False

    def places(self, release: Release, mirror: str | None) -> list[Candidate]:
        """The locations of a release that this request accepts, in the order to try."""
        found = candidates(release, mirror, cli_only=self.cli_only)
        if self.require_checksum and not self.sha256:
            found = [place for place in found if place.source.sha256]
        if not found:
            raise NoChecksum(str(release))
        return found

    def is_met_by(self, installation: Installation) -> bool:
        """Whether an installation of the right version leaves nothing to do."""
        if self.force:
            return False
        recorded = receipt.read(installation.folder)
        return self.cli_only or not (recorded and recorded.cli_only)
