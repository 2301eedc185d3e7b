"""Pin files and variables. shim.sh reads them by the same rules, and one table of cases tests both."""

import os
import re
from pathlib import Path

from nsysup.errors import NsysupError
from nsysup.files import write_whole
from nsysup.platforms import Tool
from nsysup.versions import SYSTEM, Spec, parse_name

_MAX_SIZE = 1 << 16
_BOM = "\ufeff"
_BLANKS = " \t\r"


def parse(text: str, tool: Tool, origin: str) -> Spec:
    """The one version in a pin's text. A pin comes with a cloned repository, so it can name nothing else."""
    lines = (line.partition("#")[0].strip(_BLANKS) for line in text.removeprefix(_BOM).split("\n"))
    words = [line for line in lines if line]
    if words == [SYSTEM]:
        return Spec(tool, keyword=SYSTEM)
    if len(words) == 1 and (parsed := parse_name(words[0])):
        return Spec(tool, parsed[0])
    found = "no version" if not words else "more than one line" if words[1:] else repr(words[0][:60])
    example = "2025.5.1" if tool.full_length == 4 else "13.0.85"
    raise NsysupError(f"{origin} holds {found}", f"It must hold one version, such as {example}, or `system`.")


def read(path: Path, tool: Tool) -> Spec:
    try:
        if not path.is_file():
            raise NsysupError(f"{path} is not a file", "Remove it, or put a version in its place.")
        with path.open("rb") as file:
            data = file.read(_MAX_SIZE)
    except OSError as error:
        raise NsysupError(f"cannot read {path}: {error.strerror}", "Check its permissions.") from error
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data:
        raise NsysupError(f"cannot read {path}: it is UTF-16, or not text", "Save it as UTF-8.")
    return parse(data.decode(errors="replace"), tool, str(path))


def write(path: Path, spec: Spec) -> None:
    """Set the version, and keep any comments around the old one."""
    try:
        read(path, spec.tool)
        path = path.resolve()  # Only a link to a pin is followed: a cloned repository's may lead anywhere.
        old, mode = path.read_bytes(), path.stat().st_mode & 0o777
        text = re.sub(rb"(?m)^((?:\xef\xbb\xbf)?[ \t\r]*)[0-9s][^\s#]*", _after_indent(spec), old, count=1)
    except NsysupError:
        text, mode = f"{spec.version_text}\n".encode(), 0o644
    write_whole(path, text, mode)


def _after_indent(spec: Spec) -> bytes:
    return rb"\g<1>" + spec.version_text.encode()


def nearest(folder: Path, tool: Tool) -> Path | None:
    candidates = (place / tool.pin_file for place in (folder, *folder.parents))
    return next(filter(os.path.lexists, candidates), None)
