"""Installations, as text and as JSON."""

from collections.abc import Mapping, Sequence

from nsysup.render.text import table
from nsysup.store.installation import Installation
from nsysup.tools.tool import Tool
from nsysup.versions import Version, dotted

Json = dict[str, object]


def installation_json(installation: Installation) -> Json:
    return {
        "tool": installation.tool.name,
        "version": dotted(installation.version),
        "arch": installation.arch.name,
        "path": installation.folder,
    } | part_of_json(installation.tool, installation.version)


def part_of_json(tool: Tool, version: Version) -> Json:
    product = tool.part_of(version)
    return {"part_of": product} if product else {}


def part_of_text(tool: Tool, version: Version) -> str:
    product = tool.part_of(version)
    return f"from {product}" if product else ""


def installed_table(installations: Sequence[Installation], active: Mapping[Installation, str]) -> str:
    """`active` gives, for each active installation, who selected it."""
    rows = []
    for installation in installations:
        reason = active.get(installation)
        name = [installation.tool.name, dotted(installation.version), installation.arch.name]
        remarks = [part_of_text(installation.tool, installation.version), f"({reason})" if reason else ""]
        rows.append(["*" if reason else " ", *name, installation.folder, " ".join(remarks).strip()])
    return table(rows)
