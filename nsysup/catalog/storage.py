"""The catalogue as JSON. One format serves the shipped file, refreshes and a mirror's index."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from nsysup.catalog.catalog import Catalog, Toolkit
from nsysup.catalog.releases import FileKind, Release, ReleaseFile
from nsysup.settings import Settings
from nsysup.system import manifest
from nsysup.system.arch import ARCH_BY_NAME
from nsysup.system.debug import debug
from nsysup.system.urls import file_name, redacted
from nsysup.tools import TOOL_BY_NAME, TOOLS
from nsysup.versions import FullVersion, Version, dotted, is_build, numbers

FORMAT = 1
MIRROR_INDEX = "nsysup-mirror.json"

_PLAIN_PATH = re.compile(r"\w[\w.+~-]*(/\w[\w.+~-]*)*", re.ASCII)


def is_plain_path(text: str) -> bool:
    """Whether an index's path stays below its folder, on the same host."""
    return bool(_PLAIN_PATH.fullmatch(text))


def is_sha256(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"[0-9a-f]{64}", text))


def shipped() -> Catalog:
    return _decode(manifest.load("releases"))


def load(settings: Settings) -> Catalog:
    """The shipped catalogue, plus what the last refresh learned from this mirror."""
    try:
        return shipped().merged_with(parse(refreshed_file(settings).read_bytes()))
    except (OSError, ValueError) as error:
        debug("using only the shipped catalogue: %s", error)
        return shipped()  # It is only a cache, and the next refresh writes it again.


def refreshed_file(settings: Settings) -> Path:
    """One file a mirror, so that what one mirror claims is never held against another."""
    origin = f"{zlib.crc32(redacted(settings.mirror).encode()):08x}" if settings.mirror else "nvidia"
    return settings.cache_dir / f"catalog-{origin}.json"


def parse(data: bytes) -> Catalog:
    """Read a catalogue that came from outside. Raises ValueError if anything in it is amiss."""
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
    return manifest.render({"format": FORMAT, "toolkits": toolkits, "releases": releases})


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
    rows = document["releases"]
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
        tuple(map(_decode_file, row.get("sources", ()))),
        _optional_version(row.get("cuda")),
        bool(row.get("cuda_estimated")),
    )


def _decode_file(row: Any) -> ReleaseFile:
    places = tuple(row.get("places", ()))
    name = row.get("file") or file_name(places[0])
    return ReleaseFile(FileKind(row["kind"]), name, places, row.get("sha256"), row.get("sha256_by"), row.get("size"))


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
