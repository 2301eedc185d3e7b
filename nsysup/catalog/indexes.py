"""Pure readers of NVIDIA's three indexes. Each skips an entry that it does not understand."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nsysup.catalog.catalog import Catalog, Toolkit
from nsysup.catalog.releases import (
    CLI_DEB,
    DEB,
    FLAT_FOLDER,
    REDIST,
    REDIST_FOLDER,
    RUN,
    Release,
    apt_folder,
    source_at,
)
from nsysup.catalog.storage import is_plain_path, is_sha256
from nsysup.platforms import ARCH_BY_NAME, ARCHES, CUPTI, NSYS, SBSA, TOOLS, X86_64, Arch
from nsysup.versions import Version, numbers, parse_name

_VERSION = r"20[0-9]{2}(?:\.[0-9]{1,6}){3}"
_FILE_NAME = re.compile(
    rf"(?:NsightSystems-linux(?P<sbsa>-sbsa)?(?P<cli>-cli)?-public-(?P<version>{_VERSION})"
    rf"-(?P<build>[0-9a-f]{{7,8}})\.(?P<ending>run|deb)"
    rf"|nsight-systems(?P<deb_cli>-cli)?-[0-9.]{{1,16}}_(?P<deb_version>{_VERSION})"
    r"-[0-9]{1,4}_(?P<debian>amd64|arm64)\.deb)(?![\w.])",
    re.IGNORECASE | re.ASCII,
)


def read_flat_index(page: str) -> list[Release]:
    """The folder's markup is not documented, so take the file names wherever they stand."""
    found = {match[0]: match for match in _FILE_NAME.finditer(page)}
    return [_release_named(match, f"{FLAT_FOLDER}/{name}") for name, match in found.items()]


def _release_named(match: re.Match[str], place: str) -> Release:
    if match["debian"]:
        source = source_at(CLI_DEB if match["deb_cli"] else DEB, place)
        arch = ARCH_BY_NAME[match["debian"].lower()]
        return Release(NSYS, numbers(match["deb_version"]), arch, sources=(source,))
    kind = CLI_DEB if match["cli"] else RUN if match["ending"].lower() == "run" else DEB
    arch = SBSA if match["sbsa"] else X86_64
    return Release(NSYS, numbers(match["version"]), arch, match["build"].lower(), (source_at(kind, place),))


def read_apt_index(text: str, arch: Arch) -> list[Release]:
    releases = []
    for stanza in re.split(r"\n[ \t\r]*\n", text):
        fields = {name: value.strip() for name, value in re.findall(r"^([\w-]+):(.*)", stanza, re.MULTILINE)}
        # A package with no version in its name only depends on the newest real one.
        package = re.fullmatch(r"nsight-systems(-cli)?-[0-9.]+", fields.get("Package", ""))
        version = re.match(_VERSION, fields.get("Version", ""))
        path = fields.get("Filename", "").removeprefix("./")
        if not (package and version and is_plain_path(path)):
            continue
        source = source_at(CLI_DEB if package[1] else DEB, f"{apt_folder(arch)}/{path}")
        source = source._replace(**_vouched(fields.get("SHA256"), fields.get("Size")))
        named = _FILE_NAME.fullmatch(source.file)
        build = named["build"].lower() if named and named["build"] else None
        releases.append(Release(NSYS, numbers(version[0]), arch, build, (source,)))
    return releases


def read_redist_index(page: str) -> list[Version]:
    """The CUDA releases that have a manifest."""
    labels = re.findall(r"redistrib_([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3})\.json", page)
    return sorted(set(map(numbers, labels)))


def read_redist_manifest(text: str, cuda: Version) -> Catalog:
    """One toolkit's releases. Raises ValueError if the text is no JSON object."""
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")

    def version_of(component: str, length: int = 4) -> Version | None:
        entry = document.get(component)
        parts = str(entry.get("version")).split(".") if isinstance(entry, dict) else []
        parsed = parse_name(".".join(parts[:length]))
        return parsed[0] if parsed else None

    versions = {tool: version_of(tool.redist_component) for tool in TOOLS}
    releases = []
    for tool, version in versions.items():
        for arch in ARCHES if version else ():
            for entry in _archives(document[tool.redist_component].get(f"linux-{arch}")):
                source = source_at(REDIST, f"{REDIST_FOLDER}/{entry['relative_path']}")
                source = source._replace(**_vouched(entry.get("sha256"), entry.get("size")))
                releases.append(Release(tool, version or (), arch, sources=(source,)))
    toolkit = Toolkit(cuda, version_of("nvidia_driver", length=1), versions[NSYS], versions[CUPTI])
    return Catalog(releases, [toolkit])


def _archives(entry: Any) -> Iterator[dict[str, Any]]:
    """A platform's archives: the entry itself, or its variants one level down."""
    if isinstance(entry, dict):
        for each in (entry, *entry.values()):
            path = each.get("relative_path") if isinstance(each, dict) else None
            if isinstance(path, str) and is_plain_path(path):
                yield each


def _vouched(sha256: object, size: object) -> dict[str, Any]:
    fields: dict[str, Any] = {"sha256": sha256, "sha256_by": "nvidia"} if is_sha256(sha256) else {}
    return fields | ({"size": int(str(size))} if re.fullmatch(r"[0-9]{1,15}", str(size)) else {})
