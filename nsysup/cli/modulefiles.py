"""nsysup modulefiles"""

import shlex
from pathlib import Path

import click

from nsysup.activation import modulefiles as operation
from nsysup.cli import output
from nsysup.cli.context import arch_option, describe, json_option, start
from nsysup.platforms import NSYS, Arch


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@arch_option
@json_option
def modulefiles(folder: Path, arch: Arch | None, as_json: bool) -> None:
    """Write a modulefile for each installed version, for Lmod or Environment Modules.

    Use one DIR for each architecture, and run this again after an install or `use --site`.
    """
    settings, stores, _ = start()
    written = operation.write(folder.absolute(), stores, arch or settings.host)
    for path in written.kept:
        output.warn(f"left {path} alone, since nsysup did not write it")
    for path in written.removed:
        output.note(f"Removed {path}")
    if as_json:
        rows = written.files.items()
        output.as_json(
            [describe(each) | {"modulefile": path, "default": each in written.defaults} for path, each in rows]
        )
    else:
        for path, each in written.files.items():
            output.result(f"{path}{' (default)' if each in written.defaults else ''}")
    if not written.files:
        output.warn("nothing is installed for this architecture, so no modulefile was written")
        return
    if NSYS not in (each.tool for each in written.defaults):
        output.warn("the site default is not among these, so `module load nsys` takes the newest", "See `use --site`.")
    output.note(f"Enable them with: module use {shlex.quote(str(folder.absolute()))}")
