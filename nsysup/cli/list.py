"""nsysup list"""

from collections.abc import Sequence

import click

from nsysup.activation.selection import installation_of, selected
from nsysup.cli import output
from nsysup.cli.context import Session, arch_option, describe, json_option, start
from nsysup.errors import NsysupError
from nsysup.platforms import ARCHES, TOOLS, Arch
from nsysup.store.installation import Installation
from nsysup.versions import dotted


@click.command("list")
@click.option("--available", is_flag=True, help="List the catalogue, with the CUDA level of each release.")
@arch_option
@json_option
def list_versions(available: bool, arch: Arch | None, as_json: bool) -> None:
    """List installed versions, and mark the active ones."""
    session = start()
    if available:
        _list_available(session, arch or session.settings.host, as_json)
    else:
        _list_installed(session, [arch] if arch else ARCHES, as_json)


versions = click.Command(
    "versions", callback=list_versions.callback, params=list_versions.params, help="The same as `list`."
)


def _list_installed(session: Session, arches: Sequence[Arch], as_json: bool) -> None:
    settings, stores, _ = session
    found = [each for tool in TOOLS for arch in arches for each in stores.installed(tool, arch)]
    reasons: dict[Installation | None, str] = {}
    for tool in TOOLS:
        try:
            selection = selected(settings, stores, tool)
            reasons[installation_of(selection, stores, settings.host)] = selection.reason
        except NsysupError as error:
            output.warn(error.message, error.hint)
    if as_json:
        output.as_json([describe(each) | {"active": each in reasons} for each in found])
    elif found:
        rows = [
            [
                "*" if each in reasons else " ",
                each.tool.name,
                dotted(each.version),
                each.arch.name,
                each.folder,
            ]
            for each in found
        ]
        notes = [f"({reasons[each]})" if each in reasons else "" for each in found]
        output.result(output.table([[*row, note] for row, note in zip(rows, notes, strict=True)]))
    else:
        output.note("Nothing is installed. Try `nsysup install auto`, or `nsysup list --available`.")


def _list_available(session: Session, arch: Arch, as_json: bool) -> None:
    from nsysup.catalog import storage
    from nsysup.catalog.releases import candidates
    from nsysup.urls import redacted

    catalog = storage.load(session.settings)
    entries, rows = [], [["TOOL", "VERSION", "ARCH", "CUDA", "SHA-256", ""]]
    for tool in TOOLS:
        installed = {each.version: each.folder for each in session.stores.installed(tool, arch)}
        for release in catalog.of(tool, arch):
            place = candidates(release, session.settings.mirror)[0]
            source, version = place.source, dotted(release.version)
            cuda = dotted(release.cuda) if release.cuda else None
            path = installed.get(release.version)
            entries.append(
                {"tool": tool.name, "version": version, "arch": arch.name, "path": path}
                | {"url": redacted(place.url), "sha256": source.sha256, "sha256_by": source.sha256_by}
                | {"cuda": cuda, "cuda_estimated": release.cuda_estimated}
            )
            level = f"{'~' if release.cuda_estimated else ''}{cuda}" if cuda else "?"
            marks = [*(["installed"] if path else []), *(["on the mirror"] if release.key in catalog.listed else [])]
            rows.append([tool.name, version, arch.name, level, source.sha256_by or "-", ", ".join(marks)])
    if as_json:
        output.as_json(entries)
    else:
        output.result(output.table(rows))
        output.note("~ marks a CUDA level that is estimated from earlier releases.")
        if session.settings.mirror and not catalog.listed:
            output.note("To mark what the mirror holds, run `nsysup refresh`.")
