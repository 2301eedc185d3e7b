"""The pieces that all text output shares."""

from collections.abc import Sequence
from typing import Any

import click


def styled(text: str, **style: Any) -> str:
    """The colour is taken out again as it is printed, where it is not wanted."""
    return click.style(text, **style)


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Align columns; those in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def cell(index: int, text: str) -> str:
        return text.rjust(widths[index]) if index in right else text.ljust(widths[index])

    return "\n".join("  ".join(cell(*pair) for pair in enumerate(row)).rstrip() for row in rows)
