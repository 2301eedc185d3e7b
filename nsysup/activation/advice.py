"""Whether the version that a user just chose is the one that would run, and if not, the line that fixes it."""

import shlex

from nsysup.activation import lookup, shims
from nsysup.activation.selection import Scope, installation_of, selected
from nsysup.errors import NsysupError, Problem
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.tools import runner_of


def path_fix(program: str, settings: Settings, stores: Stores) -> str:
    """Return the command that puts the program's shim first on PATH, in the user's shell."""
    from nsysup.activation.shell_init import loading_line, users_shell

    shell = users_shell(settings)
    if shell in ("fish", "tcsh"):
        return loading_line(shell)
    return f'export PATH={shlex.quote(str(shims.folder_with(program, stores)))}:"$PATH"'


def obstacles(settings: Settings, stores: Stores, chosen: Installation) -> list[Problem]:
    if chosen.arch is not settings.host:
        return []
    problems = [_selection_obstacle(settings, stores, chosen), _path_obstacle(settings, stores, chosen)]
    return [problem for problem in problems if problem]


def _selection_obstacle(settings: Settings, stores: Stores, chosen: Installation) -> Problem | None:
    tool = chosen.tool
    try:
        selection = selected(settings, stores, tool)
    except NsysupError as error:
        return Problem(f"`{runner_of(tool)}` will fail here: {error.message}", error.hint or "")
    try:
        active = installation_of(selection, stores, settings.host)
    except NsysupError:
        active = None
    if active and active.version == chosen.version:
        return None
    use = f"nsysup use {chosen.spec}"
    if selection.scope is Scope.NOTHING:
        return Problem(f"no {tool} is selected", f"Run: {use}")
    from nsysup.activation.shell_init import users_shell

    unset = {"fish": "set -e", "tcsh": "unsetenv"}.get(users_shell(settings) or "", "unset")
    fixes = {Scope.SHELL: f"{unset} {tool.variable}", Scope.LOCAL: f"{use} --local", Scope.GLOBAL: f"{use} --global"}
    message = f"{tool} {selection.spec.version_text} is still selected here ({selection.reason})"
    return Problem(message, f"Run: {fixes.get(selection.scope, use)}")


def _path_obstacle(settings: Settings, stores: Stores, chosen: Installation) -> Problem | None:
    program = runner_of(chosen.tool).name
    entries = lookup.on_path(program, settings)
    if entries and (shims.is_shim(entries[0]) or entries[0].samefile(chosen.binary)):
        return None
    fix = f"Run: {path_fix(program, settings, stores)}"
    if not any(map(shims.is_shim, entries)):
        outcome = f"runs {entries[0]}" if entries else "finds nothing"
        fix += "\nFor every new shell, run: nsysup init --write"
        return Problem(f"the shims are not on PATH, so typing `{program}` {outcome}", fix)
    environments = {"VIRTUAL_ENV": "virtual environment", "CONDA_PREFIX": "conda environment"}
    prefix = str(entries[0].parent.parent)
    owner = next((kind for variable, kind in environments.items() if settings.environ.get(variable) == prefix), None)
    whose = f", from the active {owner}," if owner else ""
    return Problem(f"typing `{program}` runs {entries[0]}{whose} which comes before the shims on PATH", fix)
