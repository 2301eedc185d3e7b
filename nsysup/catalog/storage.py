"""The catalogue as JSON. One format serves the shipped file, refreshes and a mirror's index."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from nsysup import manifest
from nsysup.catalog.catalog import Catalog, Toolkit
from nsysup.catalog.releases import CLI_DEB, DEB, REDIST, RUN, Release, Source
from nsysup.platforms import ARCH_BY_NAME, TOOL_BY_NAME
from nsysup.settings import Settings
from nsysup.urls import file_name, redacted
from nsysup.versions import Version, dotted, numbers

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
        return shipped().learning(parse(refreshed_file(settings).read_bytes()))
    except (OSError, ValueError):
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
            if not (_is_sound(release) and all(map(_is_sound_source, release.sources))):
                raise ValueError(f"its entry for {release} is malformed")
    except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise ValueError(f"it is not a catalogue ({error!r})") from error
    return catalog


def render(catalog: Catalog) -> bytes:
    return manifest.render(
        {
            "format": FORMAT,
            "toolkits": [
                {name: dotted(value) for name, value in toolkit._asdict().items() if value}
                for _, toolkit in sorted(catalog.toolkits.items())
            ],
            "releases": [
                _encode_release(release, key in catalog.listed) for key, release in sorted(catalog.releases.items())
            ],
        }
    )


def _encode_release(release: Release, listed: bool) -> dict[str, Any]:
    fields = {
        "tool": release.tool.name,
        "version": dotted(release.version),
        "arch": release.arch.name,
        "build": release.build,
        "cuda": release.cuda and dotted(release.cuda),
        "cuda_estimated": release.cuda and release.cuda_estimated,
        "listed": listed,
        "sources": [
            {name: value for name, value in source._asdict().items() if value}
            for source in (each._replace(file="") if each.places else each for each in release.sources)
        ],
    }
    return {name: value for name, value in fields.items() if value}


def _optional(text: str | None) -> Version | None:
    return numbers(text) if text else None


def _decode(document: Any) -> Catalog:
    rows = document["releases"]
    releases = [
        Release(
            TOOL_BY_NAME[row["tool"]],
            numbers(row["version"]),
            ARCH_BY_NAME[row["arch"]],
            row.get("build"),
            tuple(map(_decode_source, row.get("sources", ()))),
            _optional(row.get("cuda")),
            bool(row.get("cuda_estimated")),
        )
        for row in rows
    ]
    toolkits = [
        Toolkit(numbers(row["cuda"]), *(_optional(row.get(name)) for name in Toolkit._fields[1:]))
        for row in document.get("toolkits", ())
    ]
    listed = [release.key for release, row in zip(releases, rows, strict=True) if row.get("listed")]
    return Catalog(releases, toolkits, listed)


def _decode_source(row: Any) -> Source:
    places = tuple(row.get("places", ()))
    file = row.get("file") or file_name(places[0])
    return Source(row["kind"], file, places, row.get("sha256"), row.get("sha256_by"), row.get("size"))


def _is_sound(release: Release) -> bool:
    has_source = bool(release.build or release.sources)
    build_is_plain = release.build is None or bool(re.fullmatch(r"[0-9a-f]{7,8}", release.build))
    return has_source and build_is_plain and min(release.version) >= 0 and len(release.version) <= 4


def _is_sound_source(source: Source) -> bool:
    return (
        source.kind in (RUN, DEB, REDIST, CLI_DEB)
        and all(is_plain_path(path) for path in (source.file, *source.places))
        and (source.sha256 is None or is_sha256(source.sha256))
        and isinstance(source.size, int | None)
        and isinstance(source.sha256_by, str | None)
    )
