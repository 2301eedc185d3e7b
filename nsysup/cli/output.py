"""Results go to stdout. Progress, warnings and errors go to stderr."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from nsysup.errors import NsysupError
from nsysup.events import Events

_PLAIN_PROGRESS_FROM = 50 << 20


def styled(text: str, **style: Any) -> str:
    """The colour is taken out again where the stream is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def result(text: str) -> None:
    """Print data. Paths need not be UTF-8, and must come out as they went in."""
    if "\x1b" in text and not sys.stdout.isatty():
        text = click.unstyle(text)
    sys.stdout.flush()
    is_utf8 = sys.stdout.encoding.lower() in ("utf-8", "utf8")
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "surrogateescape" if is_utf8 else "replace") + b"\n")
    sys.stdout.buffer.flush()


def as_json(value: object) -> None:
    import json

    result(json.dumps(value, indent=2, default=str))


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Aligned columns; those in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def cell(index: int, text: str) -> str:
        return text.rjust(widths[index]) if index in right else text.ljust(widths[index])

    return "\n".join("  ".join(cell(*pair) for pair in enumerate(row)).rstrip() for row in rows)


def note(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str, hint: str | None = None) -> None:
    _remark(styled("warning:", fg="yellow", bold=True), message, hint)


def error(failure: NsysupError) -> None:
    _remark(styled("error:", fg="red", bold=True), failure.message, failure.hint)


def _remark(label: str, message: str, hint: str | None) -> None:
    note(f"{label} {message}")
    for line in hint.splitlines() if hint else ():
        note(f"{styled('hint:', fg='cyan')} {line}")


class Console(Events):
    """A progress bar on a terminal, and a few plain lines anywhere else."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._quarters_shown = 0

    def note(self, message: str) -> None:
        self._clear_bar()
        note(message)

    def warn(self, message: str, hint: str | None = None) -> None:
        self._clear_bar()
        warn(message, hint)

    def progress(self, done: int, total: int | None) -> None:
        if sys.stderr.isatty():
            from tqdm import tqdm

            bar = self._bar
            if bar is None:
                bar = self._bar = tqdm(total=total, unit="B", unit_scale=True, leave=False)
            bar.update(done - bar.n)
        elif total and total >= _PLAIN_PROGRESS_FROM and self._quarters_shown < 4 * done // total < 4:
            self._quarters_shown = 4 * done // total
            note(f"  {25 * self._quarters_shown}%")

    def progress_ended(self) -> None:
        bar, self._bar, self._quarters_shown = self._bar, None, 0
        if bar is not None:
            bar.close()

    def _clear_bar(self) -> None:
        if (bar := self._bar) is not None:
            bar.clear()
