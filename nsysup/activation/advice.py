"""Whether typing `nsys` would now run what the user just chose, and if not, the line that fixes it."""

import shlex
from pathlib import Path
from typing import NamedTuple

from nsysup.activation import lookup
from nsysup.activation.selection import GLOBAL, LOCAL, NOTHING, SHELL, installation_of, selected
from nsysup.activation.shell_init import loading_line, users_shell
from nsysup.activation.shims import is_shim
from nsysup.errors import NsysupError
from nsysup.platforms import NSYS
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores


class Obstacle(NamedTuple):
    message: str
    fix: str


def shims_folder(stores: Stores) -> Path:
    """The first store's shims that exist; else where the first install will put them."""
    return next((store.shims for store in stores.all if is_shim(store.shims / "nsys")), stores.own.shims)


def path_fix(settings: Settings, stores: Stores) -> str:
    """The command that puts the shims first on PATH, in the user's shell."""
    shell = users_shell(settings)
    if shell in ("fish", "tcsh"):
        return loading_line(shell)
    return f'export PATH={shlex.quote(str(shims_folder(stores)))}:"$PATH"'


def obstacles(settings: Settings, stores: Stores, chosen: Installation) -> list[Obstacle]:
    if chosen.arch is not settings.host:
        return []
    found = [_selection_obstacle(settings, stores, chosen), _path_obstacle(settings, stores, chosen)]
    return [obstacle for obstacle in found if obstacle]


def _selection_obstacle(settings: Settings, stores: Stores, chosen: Installation) -> Obstacle | None:
    tool = chosen.tool
    try:
        selection = selected(settings, stores, tool)
    except NsysupError as error:
        return Obstacle(f"`nsys` will fail here: {error.message}", error.hint or "")
    try:
        active = installation_of(selection, stores, settings.host)
    except NsysupError:
        active = None
    if active and active.version == chosen.version:
        return None
    unset = {"fish": "set -e", "tcsh": "unsetenv"}.get(users_shell(settings) or "", "unset")
    fix = f"nsysup use {chosen.spec}"
    fixes = {SHELL: f"{unset} {tool.variable}", LOCAL: f"{fix} --local", GLOBAL: f"{fix} --global"}
    state = f"{tool} {selection.spec.version_text} is still selected here ({selection.reason})"
    message = f"no {tool} is selected" if selection.scope == NOTHING else state
    return Obstacle(message, f"Run: {fixes.get(selection.scope, fix)}")


def _path_obstacle(settings: Settings, stores: Stores, chosen: Installation) -> Obstacle | None:
    entries = lookup.on_path("nsys", settings)
    if entries and (is_shim(entries[0]) or (chosen.tool is NSYS and entries[0].samefile(chosen.binary))):
        return None
    fix = f"Run: {path_fix(settings, stores)}"
    if not any(map(is_shim, entries)):
        outcome = f"runs {entries[0]}" if entries else "finds nothing"
        fix += "\nFor every new shell, run: nsysup init --write"
        return Obstacle(f"the shims are not on PATH, so typing `nsys` {outcome}", fix)
    owners = {"VIRTUAL_ENV": "virtual environment", "CONDA_PREFIX": "conda environment"}
    here = entries[0].parent.parent
    owner = next((name for key, name in owners.items() if settings.environ.get(key) == str(here)), None)
    whose = f", from the active {owner}," if owner else ""
    return Obstacle(f"typing `nsys` runs {entries[0]}{whose} which comes before the shims on PATH", fix)
