"""Version numbers, and the build suffix that may follow one."""

import re
from functools import cache
from typing import NamedTuple

Version = tuple[int, ...]

_NUMBER = r"(?:0|[1-9][0-9]{0,8})"
_FULL_VERSION = re.compile(rf"({_NUMBER}(?:\.{_NUMBER}){{0,3}})(?:-([0-9a-z]{{1,32}}))?")
_BUILD = re.compile(r"[0-9a-f]{7,8}")


class FullVersion(NamedTuple):
    """A version with its build, where that is known: `2025.5.1.121-3638078`."""

    version: Version
    build: str | None = None

    def __str__(self) -> str:
        return f"{dotted(self.version)}-{self.build}" if self.build else dotted(self.version)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def numbers(text: str) -> Version:
    """Read text that is known to be dotted digits."""
    return tuple(map(int, text.split(".")))


def starts_with(version: Version, prefix: Version) -> bool:
    return version[: len(prefix)] == prefix


def is_build(text: str) -> bool:
    return _BUILD.fullmatch(text) is not None


@cache
def parse_version(text: str) -> FullVersion | None:
    """Read `2025.5` or `2025.5.1.121-3638078`. Return None for any other text.

    The longer suffix that `nsys --version` prints (`-234433681190v0`) is in no file's name, so it
    is accepted and dropped.
    """
    match = _FULL_VERSION.fullmatch(text)
    if not match:
        return None
    digits, suffix = match.groups()
    return FullVersion(numbers(digits), suffix if suffix and is_build(suffix) else None)
