"""The hidden command behind completion, which all four shells share."""

import click

from nsysup.catalog import storage
from nsysup.cli import output
from nsysup.cli.context import start
from nsysup.errors import NsysupError
from nsysup.nsys_tree import PROGRAMS
from nsysup.platforms import TOOLS
from nsysup.versions import AUTO, LATEST, SYSTEM, Spec

_TAKE_RELEASES = ("install", "mirror")
_TAKE_INSTALLED = ("use", "global", "local", "shell", "uninstall", "exec", "env", "which")


@click.command(hidden=True)
@click.argument("line", envvar="COMMAND_LINE", default="")  # tcsh passes the line in that variable.
@click.pass_context
def complete(ctx: click.Context, line: str) -> None:
    """Print the words that could finish LINE. Status 1 tells the shell to offer files."""
    *before, typed = (line + "\0").split()
    typed = typed[:-1]
    try:
        words = [word for word in _candidates(ctx.find_root(), before[1:], typed) if word.startswith(typed)]
    except NsysupError:
        words = []
    if not words:
        ctx.exit(1)
    output.result("\n".join(dict.fromkeys(words)))


def _candidates(root: click.Context, before: list[str], typed: str) -> list[str]:
    root.resilient_parsing = True
    command: click.Command | None = root.command
    for word in before:
        if isinstance(command, click.Group):
            command = command.get_command(root, word)
    if command is None or "--" in before:
        return []
    options = [each for each in command.get_params(root) if isinstance(each, click.Option)]
    for option in options:
        if before and before[-1] in option.opts and not option.is_flag:
            return _choices(option)
    if typed.startswith("-"):
        return [name for option in options for name in option.opts]
    if isinstance(command, click.Group):
        return [name for name in command.list_commands(root) if not name.startswith("_")]
    if before[0] == "mirror" and len(before) == 1:
        return []
    return _versions(before[0]) or [word for each in command.params if each not in options for word in _choices(each)]


def _choices(parameter: click.Parameter) -> list[str]:
    return list(parameter.type.choices) if isinstance(parameter.type, click.Choice) else []


def _versions(command: str) -> list[str]:
    settings, stores, _ = start()
    if command in _TAKE_RELEASES:
        catalog = storage.load(settings)
        specs = [Spec(tool, each.version[:3]) for tool in TOOLS for each in catalog.of(tool, settings.host)]
        return [*map(str, specs), LATEST, AUTO]
    if command not in _TAKE_INSTALLED:
        return []
    names = [str(each.spec) for tool in TOOLS for each in stores.installed(tool, settings.host)]
    return names + {"uninstall": [], "which": [*PROGRAMS, "cupti"]}.get(command, [SYSTEM])
