"""nsysup mirror"""

from pathlib import Path

import click

from nsysup.catalog.suitability import Hardware
from nsysup.cli import output
from nsysup.cli.context import hardware_options, json_option, start
from nsysup.errors import UsageError
from nsysup.operations.mirror import Mirror
from nsysup.operations.resolve import Resolver
from nsysup.platforms import ARCH_BY_NAME, ARCHES
from nsysup.versions import Version, dotted, parse_name, parse_spec

_ARCH_SETS = {name: (arch,) for name, arch in ARCH_BY_NAME.items()} | {"all": ARCHES}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@click.option(
    "--arch",
    "arch_names",
    type=click.Choice(list(_ARCH_SETS), case_sensitive=False),
    multiple=True,
    metavar="x86_64|sbsa|all",
    help="The architectures, if not just this machine's. May be repeated.",
)
@click.option("--cli-only", is_flag=True, help="Prefer the packages without the GUI.")
@hardware_options
@json_option
def mirror(
    folder: Path,
    specs: tuple[str, ...],
    arch_names: tuple[str, ...],
    cli_only: bool,
    cuda: Version | None,
    compute_capability: Version | None,
    as_json: bool,
) -> None:
    """Fill a folder that serves as NSYSUP_MIRROR, by itself or through any web server."""
    if parse_name(str(folder)) and not folder.exists():
        raise UsageError(f"{folder} looks like a version", "Name the folder first: nsysup mirror DIR SPEC")
    settings, _, events = start()
    arches = dict.fromkeys(arch for name in arch_names for arch in _ARCH_SETS[name]) or [settings.host]
    resolver = Resolver(settings, events, Hardware(cuda, compute_capability))
    target = Mirror(folder.absolute(), resolver, settings, events, cli_only=cli_only)
    rows = []
    for spec, arch in [(parse_spec(text), arch) for text in specs for arch in arches]:
        release, source, added = target.add(spec, arch)
        output.note(f"Added {release}" if added else f"{release} is already there")
        rows.append(
            {"tool": release.tool.name, "version": dotted(release.version), "arch": arch.name}
            | {"path": folder.absolute() / source.places[0], "sha256": source.sha256, "added": added}
        )
    if as_json:
        output.as_json(rows)
