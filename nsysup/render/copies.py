"""The copies of a tool on this machine, as text and as JSON."""

from collections.abc import Sequence

from nsysup.machine.discovery import Copy
from nsysup.render.text import table
from nsysup.render.versions import part_of_json, part_of_text
from nsysup.versions import dotted


def as_json(copy: Copy, winner: Copy | None) -> dict[str, object]:
    return {
        "path": copy.path,
        "version": dotted(copy.version) if copy.version else None,
        "origin": copy.origin,
        "wins": copy == winner,
        "works": copy.works,
    } | part_of_json(copy.part_of)


def as_table(copies: Sequence[Copy], winner: Copy | None) -> str:
    rows = []
    for copy in copies:
        version = dotted(copy.version) if copy.version else "?"
        remark = part_of_text(copy.part_of) if copy.works else "(does not run)"
        rows.append(["*" if copy == winner else " ", version, copy.origin, str(copy.path), remark])
    return table(rows)
