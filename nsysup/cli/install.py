"""nsysup install"""

import os
import re

import click

from nsysup.activation import advice, pins
from nsysup.catalog.suitability import Hardware, objections
from nsysup.cli import output
from nsysup.cli.context import Session, arch_option, describe, hardware_options, json_option, start
from nsysup.errors import UsageError
from nsysup.operations import hardware
from nsysup.operations import install as operation
from nsysup.operations.request import Request
from nsysup.operations.resolve import Resolver
from nsysup.platforms import CUPTI, DOWNLOAD_PAGE, NSYS, TOOLS, Arch
from nsysup.store import receipt
from nsysup.store.installation import Installation
from nsysup.urls import redacted
from nsysup.versions import Spec, Version, dotted, full_name, parse_spec


@click.command()
@click.argument("specs", nargs=-1, metavar="[SPEC]...")
@click.option("--from", "location", metavar="FILE|URL", help="Install this .run, .deb, .tar.xz or wheel.")
@click.option("--source", type=click.Choice(["nvidia", "pip"]), help="pip: get CUPTI through your own pip.")
@click.option("--sha256", metavar="HEX", help="The checksum that the download must have.")
@click.option("--require-checksum", is_flag=True, help="Refuse a download whose SHA-256 is not known.")
@click.option("--cli-only", is_flag=True, help="Leave the GUI out.")
@click.option("--use", is_flag=True, help="Make it the default of the store that it goes into.")
@click.option("--force", is_flag=True, help="Replace it if it is installed.")
@click.option("--no-cache", is_flag=True, help="Leave no download behind.")
@click.option("--dry-run", is_flag=True, help="Show what would be installed, and from where.")
@hardware_options
@arch_option
@json_option
def install(
    specs: tuple[str, ...],
    location: str | None,
    source: str | None,
    sha256: str | None,
    require_checksum: bool,
    cli_only: bool,
    use: bool,
    force: bool,
    no_cache: bool,
    dry_run: bool,
    cuda: Version | None,
    compute_capability: Version | None,
    arch: Arch | None,
    as_json: bool,
) -> None:
    """Install versions of nsys or CUPTI.

    SPEC is like 2025.5.1, 2025.5, latest, auto or cupti@13.0. With none, installs what the
    .nsys-version and .cupti-version files ask for.
    """
    session = settings, _, events = start()
    wanted: list[Spec | None] = [*map(parse_spec, specs)] or ([None] if location else [*_pinned(session)])
    template = Request(
        spec=None,
        arch=arch or settings.host,
        location=location if not location or "://" in location else os.path.abspath(location),
        via_pip=source == "pip",
        from_pin=not specs,
        sha256=sha256.lower() if sha256 is not None else None,
        require_checksum=require_checksum,
        cli_only=cli_only,
        force=force,
        use_cache=not no_cache,
        use=use,
    )
    _check_usage(template, wanted)
    # A pin names both tools, and only CUPTI has wheels.
    requests = [template._replace(spec=each, via_pip=template.via_pip and _is_cupti(each)) for each in wanted]
    given = Hardware(cuda, compute_capability)
    resolver = Resolver(settings, events, given, use_cache=not (no_cache or dry_run))
    if dry_run:
        _show_plan([_planned(request, resolver, session) for request in requests], as_json)
        return
    done = []
    for request in requests:
        installation, changed = operation.install(request, resolver, settings, session.stores_to_change, events)
        _announce(installation, changed, session)
        hardware.warn_if_unsuitable(installation, given, settings, events, remember=not no_cache)
        done.append(installation)
    _advise(done, session, use)
    if as_json:
        output.as_json([describe(installation) for installation in done])


def _is_cupti(spec: Spec | None) -> bool:
    return spec is not None and spec.tool is CUPTI


def _pinned(session: Session) -> list[Spec]:
    files = {tool: pins.nearest(session.settings.cwd, tool) for tool in TOOLS}
    if not any(files.values()):
        hint = "Name a version, as in `nsysup install 2025.5.1` or `nsysup install auto`."
        raise UsageError("no version was given, and there is no .nsys-version or .cupti-version here", hint)
    specs = [pins.read(path, tool) for tool, path in files.items() if path]
    if all(spec.keyword for spec in specs):
        output.note("The pin asks for `system`, so there is nothing to install")
    return [spec for spec in specs if not spec.keyword]


def _check_usage(request: Request, wanted: list[Spec | None]) -> None:
    if request.sha256 is not None and not re.fullmatch(r"[0-9a-f]{64}", request.sha256):
        raise UsageError("--sha256 takes 64 hexadecimal digits", "Copy them from `sha256sum FILE`.")
    if (request.location or request.sha256) and len(wanted) > 1:
        raise UsageError("--from and --sha256 describe one download", "Install one version at a time.")
    if request.via_pip and request.location:
        raise UsageError("--from and --source pip exclude each other", "Leave one out.")
    if request.via_pip and not request.from_pin and not all(map(_is_cupti, wanted)):
        raise UsageError("--source pip has only CUPTI; the nsys packages there are stale or empty", "Write cupti@13.0.")


def _announce(installation: Installation, changed: bool, session: Session) -> None:
    name = f"{installation} ({installation.arch})"
    if not changed:
        in_site = session.settings.root != installation.store_root == session.settings.site_root
        output.note(f"{name} is already installed {'in the site store, ' if in_site else ''}at {installation.path}")
        return
    output.note(f"Installed {name} at {installation.path}")
    recorded = receipt.read(installation.folder)
    text = installation.path / recorded.licence if recorded and recorded.licence else DOWNLOAD_PAGE
    output.note(f"Its use is governed by {installation.tool.licence}: {text}")


def _advise(done: list[Installation], session: Session, use: bool) -> None:
    """Only for the last of each tool, since only one of each can be the one that runs."""
    for tool, installation in {each.tool: each for each in done}.items():
        obstacles = advice.obstacles(session.settings, session.stores, installation)
        for obstacle in obstacles if use or tool is NSYS else ():
            output.warn(*obstacle)
        if obstacles and not use and tool is CUPTI:
            output.note(f"To have nsys load it, run: nsysup use {installation.spec}")


def _planned(request: Request, resolver: Resolver, session: Session) -> dict[str, object]:
    spec, arch = request.spec, request.arch
    present = operation.already_there(request, resolver, session.stores_to_change)
    row: dict[str, object] = {"tool": None, "version": None, "arch": arch.name, "path": None}
    row |= {"url": request.location and redacted(request.location), "sha256": request.sha256}
    if spec and (request.location or request.via_pip or (present and not resolver.known(spec, arch))):
        row |= {"tool": spec.tool.name, "version": spec.version_text, "url": row["url"] or "pip"}
    elif spec:
        release = (present and resolver.known(spec, arch)) or resolver.resolve(spec, arch)
        for objection in objections(release.tool, release.version, release.cuda, resolver.hardware):
            output.warn(objection.reason)
        place = request.places(release, session.settings.mirror)[0]
        path = session.stores.own.folder(spec.tool, arch) / full_name(release.version, release.build)
        row |= {"tool": spec.tool.name, "version": dotted(release.version), "path": str(path)}
        row |= {"url": redacted(place.url), "sha256": request.sha256 or place.source.sha256}
    return row | (describe(present) if present else {}) | {"installed": present is not None}


def _show_plan(rows: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        output.as_json(rows)
        return
    for row in rows:
        name = " ".join(str(row[key]) for key in ("tool", "version") if row[key]) or "the file"
        if row["installed"]:
            output.result(f"{name} ({row['arch']}) is already installed at {row['path']}")
        else:
            output.result(f"Would install {name} ({row['arch']})\n  from    {row['url']}")
            output.result(f"  sha256  {row['sha256'] or 'not known'}")
