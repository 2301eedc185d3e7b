"""The catalogue as JSON. One format serves the shipped file, refreshes and a mirror's index."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from nsysup.catalog.catalog import Catalog, Toolkit
from nsysup.catalog.releases import FileKind, Release, ReleaseFile, ReleaseKey
from nsysup.settings import Settings
from nsysup.system import manifest
from nsysup.system.arch import ARCH_BY_NAME
from nsysup.system.debug import debug
from nsysup.system.urls import file_name, redacted
from nsysup.tools import TOOL_BY_NAME, TOOLS
from nsysup.tools.spec import Spec
from nsysup.versions import FullVersion, Version, dotted, is_build, numbers

FORMAT = 1
MIRROR_INDEX = "nsysup-mirror.json"

# nsysup 0.1.0 refuses a whole index for one row under "releases" that it does not know, but it ignores other
# keys. So in a mirror's index, the rows of any later tool or kind of file go under _LATER_ROWS.
_ROWS, _LATER_ROWS = "releases", "later_releases"
_FIRST_TOOLS = ("nsys", "cupti")
_FIRST_KINDS = ("run", "deb", "redist", "cli-deb")

_FILE_KINDS = {kind.value: kind for kind in FileKind}
_PLAIN_PATH = r"\w[\w.+~-]*(/\w[\w.+~-]*)*"


def is_plain_path(text: str) -> bool:
    """Whether an index's path stays below its folder, on the same host."""
    return bool(re.fullmatch(_PLAIN_PATH, text, re.ASCII))


def is_sha256(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"[0-9a-f]{64}", text))


def shipped() -> Catalog:
    return _decode(manifest.load("releases"))


def load(settings: Settings, only: Spec | None = None) -> Catalog:
    """Return the shipped catalogue, plus what the last refresh learned from this mirror.

    With `only`, shipped releases that cannot match it may be left out, which is quicker.
    """
    document = manifest.load("releases")
    if only:
        start = dotted(only.prefix)
        document = {_ROWS: [row for row in document[_ROWS] if row["version"].startswith(start)]}
    catalog = _decode(document)
    try:
        return catalog.merged_with(parse(refreshed_file(settings).read_bytes()))
    except (OSError, ValueError) as error:  # It is only a cache, and the next refresh writes it again.
        debug("using only the shipped catalogue: %s", error)
        return catalog


def refreshed_file(settings: Settings) -> Path:
    """One file a mirror, so that what one mirror claims is never held against another."""
    origin = f"{zlib.crc32(redacted(settings.mirror).encode()):08x}" if settings.mirror else "nvidia"
    return settings.cache_dir / f"catalog-{origin}.json"


def parse(data: bytes) -> Catalog:
    """Read a catalogue from outside, skipping what a later nsysup added. Raises ValueError if it is malformed."""
    try:
        document = json.loads(data)
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}, and this nsysup reads {FORMAT}")
        catalog = _decode(document)
        for release in catalog.releases.values():
            if not (_is_sound(release) and all(map(_is_sound_file, release.files))):
                raise ValueError(f"its entry for {release} is malformed")
    except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise ValueError(f"it is not a catalogue ({error!r})") from error
    return catalog


def render(catalog: Catalog) -> bytes:
    toolkits = [_encode_toolkit(catalog.toolkits[cuda]) for cuda in sorted(catalog.toolkits)]
    releases = [_encode_release(catalog.releases[key], key in catalog.listed) for key in sorted(catalog.releases)]
    return manifest.render({"format": FORMAT, "toolkits": toolkits, _ROWS: releases})


def mirror_index_with(release: Release, index: bytes | None) -> bytes:
    """Return a mirror's index with this release put in. What a later nsysup added to it stays as it is."""
    document = json.loads(index) if index else {"format": FORMAT, "toolkits": [], _ROWS: []}
    new_row = _encode_release(release, listed=False)
    rows = [new_row]
    for row in _rows_of(document):
        if _identity(row) != _identity(new_row):
            rows.append(row)
        elif unknown_files := [file for file in row.get("sources", ()) if file["kind"] not in _FILE_KINDS]:
            rows.append(row | {"sources": unknown_files})
    rows.sort(key=_identity)
    document[_ROWS] = [row for row in rows if _is_known_to_first_release(row)]
    if later_rows := [row for row in rows if not _is_known_to_first_release(row)]:
        document[_LATER_ROWS] = later_rows
    return manifest.render(document)


def checksum_list(index: bytes) -> bytes:
    """Return every file of a mirror's index in the format of `sha256sum`."""
    files = (file for row in _rows_of(json.loads(index)) for file in row.get("sources", ()))
    lines = (f"{file['sha256']}  {file['places'][0]}\n" for file in files if file.get("sha256") and file.get("places"))
    return "".join(sorted(lines)).encode()


def _rows_of(document: Any) -> list[Any]:
    return [*document[_ROWS], *document.get(_LATER_ROWS, ())]


def _identity(row: Any) -> list[str]:
    return [str(row.get(name)) for name in ReleaseKey._fields]


def _is_known_to_first_release(row: Any) -> bool:
    has_known_files = all(file["kind"] in _FIRST_KINDS for file in row.get("sources", ()))
    return _is_known(row) and row["tool"] in _FIRST_TOOLS and has_known_files


def _is_known(row: Any) -> bool:
    """Whether this nsysup knows the row's tool, its architecture and, if it has files, the kind of one of them."""
    if row["tool"] not in TOOL_BY_NAME or row["arch"] not in ARCH_BY_NAME:
        return False
    return not row.get("sources") or any(file["kind"] in _FILE_KINDS for file in row["sources"])


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _encode_toolkit(toolkit: Toolkit) -> dict[str, str]:
    fields = {"cuda": toolkit.cuda, "driver_branch": toolkit.driver_branch}
    fields |= {tool.name: toolkit.versions.get(tool.name) for tool in TOOLS}
    return {name: dotted(version) for name, version in fields.items() if version}


def _encode_release(release: Release, listed: bool) -> dict[str, Any]:
    return _without_empty(
        {
            "tool": release.tool.name,
            "version": dotted(release.version),
            "arch": release.arch.name,
            "build": release.build,
            "cuda": release.cuda and dotted(release.cuda),
            "cuda_estimated": release.cuda and release.cuda_estimated,
            "listed": listed,
            "sources": [_encode_file(file) for file in release.files],
        }
    )


def _encode_file(file: ReleaseFile) -> dict[str, Any]:
    return _without_empty(
        {
            "kind": file.kind,
            "file": None if file.places else file.name,
            "places": file.places,
            "sha256": file.sha256,
            "sha256_by": file.sha256_by,
            "size": file.size,
        }
    )


def _decode(document: Any) -> Catalog:
    rows = list(filter(_is_known, _rows_of(document)))
    releases = [_decode_release(row) for row in rows]
    listed = [release.key for release, row in zip(releases, rows, strict=True) if row.get("listed")]
    return Catalog(releases, map(_decode_toolkit, document.get("toolkits", ())), listed)


def _optional_version(text: str | None) -> Version | None:
    return numbers(text) if text else None


def _decode_toolkit(row: Any) -> Toolkit:
    versions = {name: numbers(row[name]) for name in TOOL_BY_NAME if row.get(name)}
    return Toolkit(numbers(row["cuda"]), _optional_version(row.get("driver_branch")), versions)


def _decode_release(row: Any) -> Release:
    return Release(
        TOOL_BY_NAME[row["tool"]],
        numbers(row["version"]),
        ARCH_BY_NAME[row["arch"]],
        row.get("build"),
        tuple(_decode_file(file) for file in row.get("sources", ()) if file["kind"] in _FILE_KINDS),
        _optional_version(row.get("cuda")),
        bool(row.get("cuda_estimated")),
    )


def _decode_file(row: Any) -> ReleaseFile:
    places = tuple(row.get("places", ()))
    name = row.get("file") or file_name(places[0])
    return ReleaseFile(_FILE_KINDS[row["kind"]], name, places, row.get("sha256"), row.get("sha256_by"), row.get("size"))


def _is_sound(release: Release) -> bool:
    can_be_found = bool(release.files or release.tool.installer_name(FullVersion((), release.build), release.arch))
    build_is_plain = release.build is None or is_build(release.build)
    return can_be_found and build_is_plain and min(release.version) >= 0 and len(release.version) <= 4


def _is_sound_file(file: ReleaseFile) -> bool:
    return (
        all(is_plain_path(path) for path in (file.name, *file.places))
        and (file.sha256 is None or is_sha256(file.sha256))
        and isinstance(file.size, int | None)
        and isinstance(file.sha256_by, str | None)
    )
