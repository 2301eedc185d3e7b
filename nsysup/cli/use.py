"""nsysup use, and pyenv's words for its scopes"""

import os
from pathlib import Path
from typing import Any

import click

from nsysup.activation import advice, pins
from nsysup.activation.selection import GLOBAL, LOCAL, NOTHING, SHELL, SITE, Selection, selected
from nsysup.activation.shell_init import CODE_VARIABLE, users_shell
from nsysup.activation.syntax import SHELL_SYNTAX, render
from nsysup.catalog.suitability import Hardware
from nsysup.cli import output
from nsysup.cli.context import Session, arch_option, hardware_options, json_option, start
from nsysup.errors import UsageError
from nsysup.operations import hardware
from nsysup.operations import use as operation
from nsysup.operations.choose import choose
from nsysup.platforms import TOOL_BY_NAME, TOOLS, Arch, Tool
from nsysup.settings import Settings
from nsysup.versions import Spec, Version, parse_spec

_REACH = {
    SHELL: "in this shell only",
    LOCAL: "in this folder and below",
    GLOBAL: "as your default, in all your shells and jobs",
    SITE: "as the default for all users",
}


def _use(
    specs: tuple[str, ...],
    unset: bool,
    cuda: Version | None,
    compute_capability: Version | None,
    arch: Arch | None,
    as_json: bool,
    **scopes: bool,
) -> None:
    session = settings, stores, events = start()
    asked = [scope for scope, is_set in scopes.items() if is_set]
    if len(asked) > 1:
        raise UsageError(f"--{asked[0]} and --{asked[1]} exclude each other", "Choose one scope.")
    if not (specs or unset):
        _show(session, asked[0] if asked else None, as_json)
        return
    scope = operation.scope_for(asked[0] if asked else None, list(specs), settings)
    choices = {}
    wanted: dict[Tool, Spec | None]
    if unset:
        wanted = dict.fromkeys([TOOL_BY_NAME.get(word) or parse_spec(word).tool for word in specs] or TOOLS)
    else:
        parsed = [parse_spec(word) for word in specs]
        choices = choose(parsed, arch or settings.host, settings, stores, Hardware(cuda, compute_capability))
        operation.prepare(choices, scope, stores, events)
        wanted = {tool: operation.spec_of(tool, installation) for tool, installation in choices.items()}
    if scope == SHELL:
        settings = _switch_shell(wanted, session)
    rows = [_record(tool, spec, scope, session) for tool, spec in wanted.items()]
    for installation in filter(None, choices.values()):
        hardware.warn_if_unsuitable(installation, Hardware(cuda, compute_capability), settings, events)
    obstacles = (advice.obstacles(settings, stores, each) for each in filter(None, choices.values()))
    for obstacle in dict.fromkeys(each for found in obstacles for each in found):
        output.warn(*obstacle)
    if as_json:
        output.as_json(rows)


def _switch_shell(wanted: dict[Tool, Spec | None], session: Session) -> Settings:
    """Hand the hook its code, and give the settings that the shell will then have."""
    settings = session.settings
    changes = operation.shell_changes(wanted, settings, session.stores)
    code = render(changes, SHELL_SYNTAX[users_shell(settings) or "bash"])
    Path(settings.environ[CODE_VARIABLE]).write_bytes(os.fsencode(code))
    return settings._replace(environ=changes.applied_to(settings.environ))


def _record(tool: Tool, spec: Spec | None, scope: str, session: Session) -> dict[str, object]:
    settings, stores, _ = session
    file = None if scope == SHELL else operation.file_for(scope, tool, settings, stores)
    where = f" ({file})" if file else ""
    if spec:
        if file:
            operation.record(spec, scope, settings, stores)
        output.note(f"Using {tool} {spec.version_text} {_REACH[scope]}{where}")
    elif os.path.lexists(file) if file else tool.variable in settings.environ:
        if file:
            file.unlink()
        output.note(f"Removed the {scope} choice of {tool}{where}")
    return {
        "tool": tool.name,
        "version": spec and spec.version_text,
        "scope": scope,
        "origin": file or tool.variable,
    }


def _show(session: Session, scope: str | None, as_json: bool) -> None:
    """With no SPEC, say what is selected: in effect, or in the one scope asked about."""
    settings, stores, _ = session
    rows = []
    for tool in TOOLS:
        if scope in (None, SHELL):
            selection = selected(settings, stores, tool)
            if selection.scope == scope or (scope is None and (selection.scope != NOTHING or tool is TOOLS[0])):
                rows.append(selection)
        else:
            file = (
                pins.nearest(settings.cwd, tool)
                if scope == LOCAL
                else operation.file_for(scope, tool, settings, stores)
            )
            if file and os.path.lexists(file):
                rows.append(Selection(pins.read(file, tool), scope, str(file)))
    if as_json:
        output.as_json(
            [
                {
                    "tool": s.spec.tool.name,
                    "version": s.spec.version_text,
                    "scope": s.scope,
                    "origin": s.origin,
                }
                for s in rows
            ]
        )
    elif not rows:
        output.note(f"Nothing is chosen {_REACH[scope or SHELL]}")
    for selection in () if as_json else rows:
        output.result(str(selection.spec) if scope else f"{selection.spec} ({selection.reason})")


def _command(name: str, summary: str, **scope: Any) -> click.Command:
    def run(**options: Any) -> None:
        _use(**options, **scope)

    for decorate in (
        json_option,
        arch_option,
        hardware_options,
        click.option("--unset", is_flag=True, help="Remove the choice: of both tools, or of the one named."),
        click.argument("specs", nargs=-1, metavar="[SPEC]..."),
    ):
        decorate(run)
    return click.command(name, help=summary)(run)


use = _command(
    "use",
    """Choose the version that `nsys` runs.

    With `nsysup init` loaded, this changes the current shell; without, your default. With no
    SPEC, it shows what is selected.""",
)
use.params[1:1] = [
    click.Option([f"--{scope}"], is_flag=True, help=f"Choose {reach}.") for scope, reach in _REACH.items()
]
use_global, use_local, use_shell = (
    _command(scope, f"The same as `use --{scope}`.", **{scope: True}) for scope in (GLOBAL, LOCAL, SHELL)
)
