"""Version numbers, and the SPEC by which users name them."""

import re
from functools import cache
from typing import NamedTuple

from nsysup.errors import UsageError
from nsysup.platforms import NSYS, TOOL_BY_NAME, Tool

Version = tuple[int, ...]

LATEST, AUTO, SYSTEM = "latest", "auto", "system"

_NUMBER = r"(?:0|[1-9][0-9]{0,8})"
_NAME = re.compile(rf"({_NUMBER}(?:\.{_NUMBER}){{0,3}})(?:-([0-9a-z]{{1,32}}))?")
_BUILD = re.compile(r"[0-9a-f]{7,8}")
_BANNER = "NVIDIA Nsight Systems version "


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def numbers(text: str) -> Version:
    """Read text that is known to be dotted digits."""
    return tuple(map(int, text.split(".")))


def starts_with(version: Version, prefix: Version) -> bool:
    return version[: len(prefix)] == prefix


@cache
def parse_name(text: str) -> tuple[Version, str | None] | None:
    """Split `2025.5.1.121-3638078` into its version and build, or give None for other text.

    The longer suffix that `nsys --version` prints (`-234433681190v0`) is in no file's name, so it
    is accepted and dropped.
    """
    match = _NAME.fullmatch(text)
    if not match:
        return None
    return numbers(match[1]), match[2] if match[2] and _BUILD.fullmatch(match[2]) else None


def full_name(version: Version, build: str | None) -> str:
    return f"{dotted(version)}-{build}" if build else dotted(version)


class Spec(NamedTuple):
    """A user's words for a version: some leading components, or a keyword."""

    tool: Tool
    prefix: Version = ()
    build: str | None = None
    keyword: str | None = None

    def matches(self, version: Version) -> bool:
        return starts_with(version, self.prefix)

    @property
    def is_exact(self) -> bool:
        return len(self.prefix) >= self.tool.full_length

    @property
    def version_text(self) -> str:
        return self.keyword or full_name(self.prefix, self.build)

    def __str__(self) -> str:
        return self.version_text if self.tool is NSYS else f"{self.tool}@{self.version_text}"


def parse_spec(text: str) -> Spec:
    tool_name, at, rest = text.strip().removeprefix(_BANNER).lower().rpartition("@")
    tool = TOOL_BY_NAME.get(tool_name) if at else NSYS
    if tool is None:
        raise UsageError(f"{text!r} names an unknown tool", "Write nsys@VERSION or cupti@VERSION.")
    if rest in (LATEST, AUTO, SYSTEM):
        return Spec(tool, keyword=rest)
    if parsed := parse_name(rest):
        return Spec(tool, *parsed)
    hint = "Write one like 2025.5.1, 2025.5, latest, auto or cupti@13.0."
    if rest in TOOL_BY_NAME:
        hint = f"Add a version, as in {rest}@latest."
    elif "/" in rest or rest.endswith((".run", ".deb", ".xz", ".whl")):
        hint = "For a file or URL, run `nsysup install --from`; for a folder, `nsysup link`."
    raise UsageError(f"{text!r} is not a version", hint)
