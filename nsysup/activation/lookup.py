"""What typing a program's name would run: the shell's search of PATH, and then the shim's own steps."""

import os
from pathlib import Path
from typing import NamedTuple

from nsysup.activation.selection import installation_of, selected
from nsysup.activation.shims import is_shim
from nsysup.errors import NsysupError
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.system.debug import debug
from nsysup.tools import DEFAULT_TOOL, TOOL_BY_PROGRAM


class Lookup(NamedTuple):
    entry: Path | None  # What the shell finds first.
    file: Path | None  # What runs in the end, with its links not yet followed.
    through_shim: bool

    def is_same(self, other: Path | None) -> bool:
        return bool(self.file and other and self.file.resolve() == other.resolve())


def on_path(program: str, settings: Settings) -> list[Path]:
    places = dict.fromkeys(os.path.join(settings.cwd, folder, program) for folder in settings.path)
    programs = [place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)]
    debug("%s on PATH: %s", program, ", ".join(programs) or "none")
    return [Path(place) for place in programs]


def system_copy(program: str, settings: Settings) -> Path | None:
    return next((path for path in on_path(program, settings) if not is_shim(path)), None)


def visible_stores(settings: Settings) -> Stores:
    """The user's stores, and that of the first shim on PATH."""
    shim = next(filter(is_shim, on_path(DEFAULT_TOOL.name, settings)), None)
    if shim and shim.parent.name != "shims":
        shim = shim.resolve()
    return Stores(settings, shim.parent.parent if shim else None)


def what_runs(program: str, settings: Settings, stores: Stores) -> Lookup:
    """Raises what the shim would say, if it would fail."""
    entry = next(iter(on_path(program, settings)), None)
    if entry is None or not is_shim(entry):
        return Lookup(entry, entry, through_shim=False)
    selection = selected(settings, stores, TOOL_BY_PROGRAM[program])
    installation = installation_of(selection, stores, settings.host)
    file = program_of(installation, program) if installation else system_copy(program, settings)
    return Lookup(entry, file, through_shim=True)


def program_of(installation: Installation, program: str) -> Path:
    if path := installation.program(program):
        return path
    hint = f"Install it without --cli-only: `nsysup install {installation.spec}`."
    if product := installation.part_of:
        hint = f"{product} has only its command line. See `nsysup list --available` for the whole releases."
    raise NsysupError(f"{installation} has no {program}", hint)
