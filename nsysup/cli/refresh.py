"""nsysup refresh"""

import click

from nsysup.catalog import refresh as operation
from nsysup.catalog import storage
from nsysup.cli import output
from nsysup.cli.context import json_option, start
from nsysup.errors import NsysupError
from nsysup.versions import dotted


@click.command()
@json_option
def refresh(as_json: bool) -> None:
    """Read NVIDIA's (or the mirror's) indexes, to learn of new releases."""
    settings = start().settings
    result = operation.refresh(storage.load(settings), settings)
    if not result.read:
        reasons = dict.fromkeys(error.message for error in result.failed.values())
        hint = next(iter(result.failed.values())).hint
        raise NsysupError("no index could be read:" + "".join(f"\n  {reason}" for reason in reasons), hint)
    operation.remember(result.catalog, settings)
    for name, error in result.failed.items():
        output.warn(f"skipped {name}: {error.message}")
    for file in result.conflicts:
        output.warn(f"an index gives another SHA-256 for {file}; the known one stays")
    output.note(f"Read {', '.join(result.read)}. New releases: {len(result.new)}")
    if as_json:
        new = [
            {"tool": release.tool.name, "version": dotted(release.version), "arch": release.arch.name}
            for release in result.new
        ]
        output.as_json({"new": new, "read": result.read, "failed": {k: e.message for k, e in result.failed.items()}})
    else:
        for release in result.new:
            output.result(str(release))
