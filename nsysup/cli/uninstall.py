"""nsysup uninstall"""

import click

from nsysup.cli import output
from nsysup.cli.context import arch_option, describe, json_option, start
from nsysup.operations import uninstall as operation
from nsysup.platforms import Arch
from nsysup.versions import parse_spec


@click.command()
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@click.option("--force", is_flag=True, help="Remove even the site default, or a copy unpacked by hand.")
@arch_option
@json_option
def uninstall(specs: tuple[str, ...], force: bool, arch: Arch | None, as_json: bool) -> None:
    """Remove installed versions. Of a linked one, only the link goes."""
    session = settings, _, events = start()
    stores = session.stores_to_change
    # All are checked before any is removed.
    plans = {spec: operation.plan(spec, arch or settings.host, stores, force=force) for spec in map(parse_spec, specs)}
    for spec, installation in plans.items():
        operation.uninstall(spec, installation, settings, stores, events)
        output.note(f"Uninstalled {installation}" if installation else f"Finished the interrupted removal of {spec}")
    if as_json:
        output.as_json([describe(installation) for installation in plans.values() if installation])
