"""nsysup mirror"""

from pathlib import Path

import click

from nsysup.cli import output
from nsysup.cli.context import hardware_options, json_option, known_releases, start
from nsysup.errors import UsageError
from nsysup.install.mirror import Mirror
from nsysup.sources.source import SourceContext
from nsysup.system.arch import ARCH_BY_NAME, ARCHES
from nsysup.tools.spec import parse_spec
from nsysup.tools.suitability import Hardware
from nsysup.versions import Version, dotted, parse_version

_ARCH_SETS = {name: (arch,) for name, arch in ARCH_BY_NAME.items()} | {"all": ARCHES}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...", shell_complete=known_releases)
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
    if parse_version(str(folder)) and not folder.exists():
        raise UsageError(f"{folder} looks like a version", "Name the folder first: nsysup mirror DIR SPEC")
    settings, _, events = start()
    arches = dict.fromkeys(arch for name in arch_names for arch in _ARCH_SETS[name]) or [settings.host]
    context = SourceContext(settings, events, Hardware(cuda, compute_capability))
    target = Mirror(folder.absolute(), context, cli_only=cli_only)
    rows = []
    for spec in [parse_spec(text) for text in specs]:
        for arch in arches:
            release, file, is_new = target.add(spec, arch)
            output.note(f"Added {release}" if is_new else f"{release} is already there")
            rows.append(
                {"tool": release.tool.name, "version": dotted(release.version), "arch": arch.name}
                | {"path": folder.absolute() / file.places[0], "sha256": file.sha256, "added": is_new}
            )
    if as_json:
        output.as_json(rows)
