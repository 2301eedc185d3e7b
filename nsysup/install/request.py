"""What a user asked `install` for."""

from typing import NamedTuple

from nsysup.sources.source import Source
from nsysup.system.arch import Arch
from nsysup.tools.spec import Spec


class InstallRequest(NamedTuple):
    spec: Spec | None  # None: whatever the file given with --from holds.
    arch: Arch
    source: Source
    from_pin: bool = False
    sha256: str | None = None
    require_checksum: bool = False
    cli_only: bool = False
    force: bool = False
    make_default: bool = False
