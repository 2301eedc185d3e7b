"""Installations, as text and as JSON."""

from collections.abc import Mapping, Sequence

from nsysup.render.text import table
from nsysup.store.installation import Installation
from nsysup.versions import dotted

Json = dict[str, object]


def installation_json(installation: Installation) -> Json:
    return {
        "tool": installation.tool.name,
        "version": dotted(installation.version),
        "arch": installation.arch.name,
        "path": installation.folder,
    }


def installed_table(installations: Sequence[Installation], active: Mapping[Installation, str]) -> str:
    """`active` gives, for each active installation, who selected it."""
    rows = []
    for installation in installations:
        reason = active.get(installation)
        name = [installation.tool.name, dotted(installation.version), installation.arch.name]
        rows.append(["*" if reason else " ", *name, installation.folder, f"({reason})" if reason else ""])
    return table(rows)
