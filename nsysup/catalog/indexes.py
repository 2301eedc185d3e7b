"""Pure readers of NVIDIA's three indexes. Each skips an entry that it does not understand."""

import json
import re
from collections.abc import Iterator
from email.parser import HeaderParser

from nsysup.catalog.catalog import Catalog, Toolkit
from nsysup.catalog.releases import FLAT_FOLDER, REDIST_FOLDER, FileKind, Release, ReleaseFile, apt_folder, file_at
from nsysup.catalog.storage import is_plain_path, is_sha256
from nsysup.system.arch import ARCH_BY_NAME, ARCHES, SBSA, X86_64, Arch
from nsysup.tools import TOOLS
from nsysup.tools.nsys import NSYS
from nsysup.versions import Version, numbers, parse_version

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
    matches = {match[0]: match for match in _FILE_NAME.finditer(page)}
    return [_release_named(match, f"{FLAT_FOLDER}/{name}") for name, match in matches.items()]


def _release_named(match: re.Match[str], place: str) -> Release:
    if match["cli"] or match["deb_cli"]:
        file = file_at(FileKind.CLI_DEB, place)
    else:
        file = file_at(FileKind.RUN if place.lower().endswith(".run") else FileKind.DEB, place)
    if match["debian"]:
        return Release(NSYS, numbers(match["deb_version"]), ARCH_BY_NAME[match["debian"].lower()], files=(file,))
    arch = SBSA if match["sbsa"] else X86_64
    return Release(NSYS, numbers(match["version"]), arch, match["build"].lower(), (file,))


def read_apt_index(text: str, arch: Arch) -> list[Release]:
    releases = []
    for stanza in re.split(r"\n[ \t\r]*\n", text):
        fields = {name: value.strip() for name, value in HeaderParser().parsestr(stanza.strip()).items()}
        # A package with no version in its name only depends on the newest real one.
        package = re.fullmatch(r"nsight-systems(?P<cli>-cli)?-[0-9.]+", fields.get("Package", ""))
        version = re.match(_VERSION, fields.get("Version", ""))
        path = fields.get("Filename", "").removeprefix("./")
        if not (package and version and is_plain_path(path)):
            continue
        file = file_at(FileKind.CLI_DEB if package["cli"] else FileKind.DEB, f"{apt_folder(arch)}/{path}")
        file = _with_checksum_and_size(file, fields.get("SHA256"), fields.get("Size"))
        named = _FILE_NAME.fullmatch(file.name)
        build = named["build"].lower() if named and named["build"] else None
        releases.append(Release(NSYS, numbers(version[0]), arch, build, (file,)))
    return releases


def read_redist_index(page: str) -> list[Version]:
    """Return the CUDA releases that have a manifest."""
    labels = re.findall(r"redistrib_([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3})\.json", page)
    return sorted(set(map(numbers, labels)))


def read_redist_manifest(text: str, cuda: Version) -> Catalog:
    """Return one toolkit's releases. Raises ValueError if the text is no JSON object."""
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    releases = []
    versions = {}
    for tool in TOOLS:
        component = document.get(tool.redist_component)
        version = _version_of(component, length=4)
        if component is None or version is None:
            continue
        versions[tool.name] = version
        for arch in ARCHES:
            releases += [Release(tool, version, arch, files=(file,)) for file in _files(component.get(f"linux-{arch}"))]
    driver_branch = _version_of(document.get("nvidia_driver"), length=1)
    return Catalog(releases, [Toolkit(cuda, driver_branch, versions)])


def _version_of(component: object, length: int) -> Version | None:
    if not isinstance(component, dict):
        return None
    parts = str(component.get("version")).split(".")
    parsed = parse_version(".".join(parts[:length]))
    return parsed.version if parsed else None


def _files(platform: object) -> Iterator[ReleaseFile]:
    """Yield a platform's archives: the entry itself, or its variants one level down."""
    if not isinstance(platform, dict):
        return
    for entry in (platform, *platform.values()):
        path = entry.get("relative_path") if isinstance(entry, dict) else None
        if isinstance(path, str) and is_plain_path(path):
            file = file_at(FileKind.REDIST, f"{REDIST_FOLDER}/{path}")
            yield _with_checksum_and_size(file, entry.get("sha256"), entry.get("size"))


def _with_checksum_and_size(file: ReleaseFile, sha256: object, size: object) -> ReleaseFile:
    if is_sha256(sha256):
        file = file._replace(sha256=str(sha256), sha256_by="nvidia")
    if re.fullmatch(r"[0-9]{1,15}", str(size)):
        file = file._replace(size=int(str(size)))
    return file
