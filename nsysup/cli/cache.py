"""nsysup cache"""

import click

from nsysup.cli import output
from nsysup.cli.context import json_option, start
from nsysup.fetch import cache as downloads
from nsysup.files import human_size


@click.group()
def cache() -> None:
    """List or empty the download cache."""


@cache.command("list")
@json_option
def list_cache(as_json: bool) -> None:
    """List the cached downloads."""
    folder = start().settings.cache_dir
    found = downloads.contents(folder)
    if as_json:
        output.as_json([each._asdict() for each in found])
    elif found:
        rows = [[human_size(each.size), each.name, "" if each.complete else "(partial)"] for each in found]
        output.result(output.table(rows, right=[0]))
    output.note(f"{human_size(sum(each.size for each in found))} in {folder}")


@cache.command()
@json_option
def clean(as_json: bool) -> None:
    """Remove the cached downloads. Installations stay."""
    removed = downloads.clean(start().settings.cache_dir)
    output.note(f"Freed {human_size(sum(each.size for each in removed))}")
    if as_json:
        output.as_json([each._asdict() for each in removed])
