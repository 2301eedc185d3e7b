"""nsysup cache"""

import click

from nsysup.cli import output
from nsysup.cli.context import json_option, start
from nsysup.fetch import cache as downloads
from nsysup.render.text import table
from nsysup.system.files import human_size


@click.group()
def cache() -> None:
    """List or empty the download cache."""


@cache.command("list")
@json_option
def list_cache(as_json: bool) -> None:
    """List the cached downloads."""
    folder = start().settings.cache_dir
    cached = downloads.contents(folder)
    if as_json:
        output.as_json([download._asdict() for download in cached])
    elif cached:
        rows = [
            [human_size(download.size), download.name, "" if download.complete else "(partial)"] for download in cached
        ]
        output.result(table(rows, right=[0]))
    output.note(f"{human_size(sum(download.size for download in cached))} in {folder}")


@cache.command()
@json_option
def clean(as_json: bool) -> None:
    """Remove the cached downloads. Installations stay."""
    removed = downloads.clean(start().settings.cache_dir)
    output.note(f"Freed {human_size(sum(download.size for download in removed))}")
    if as_json:
        output.as_json([download._asdict() for download in removed])
