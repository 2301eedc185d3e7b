"""Follow an image's PATH, links and wrapper scripts to its nsys."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from nsysup.containers.image import Image
from nsysup.nsys_tree import TARGET_FOLDERS

_MAX_WRAPPERS = 5
_PART_OF_NSYS = re.compile(r"bin|(target|host)-.*|docs?|documentation|(EULA|LICENSE|README).*|\.nsysup.*")


class Found(NamedTuple):
    entry: str  # What the shell finds on PATH.
    binary: str | None  # The real nsys behind it, if that can be told.
    passes: set[str]  # Every path on the way.

    @property
    def tree(self) -> str | None:
        return posixpath.dirname(posixpath.dirname(self.binary)) if self.binary else None


def find_nsys(image: Image) -> Found | None:
    entry = next(filter(image.is_program, (posixpath.join(folder, "nsys") for folder in image.path)), None)
    if entry is None:
        return None
    passes: set[str] = set()
    current = entry
    for _ in range(_MAX_WRAPPERS):
        real = image.resolve(current, passes.add)
        if posixpath.basename(posixpath.dirname(real)) in TARGET_FOLDERS:
            return Found(entry, real, passes)
        targets = (path for path in _called_by(image, current, real) if image.resolve(path) != real)
        if (following := next(filter(image.is_program, targets), None)) is None:
            break
        current = following
    return Found(entry, None, passes)


def is_replaceable(image: Image, found: Found) -> bool:
    """Whether the tree is a folder of nsys's own. pip's and Debian's are parts of something larger."""
    tree = found.tree
    if not tree or tree == "/" or tree.startswith("/usr/lib/") or re.search(r"/(site|dist)-packages/", f"{tree}/"):
        return False
    is_named_for_it = re.search(r"(nsight.?systems|nsys)[^/]*(/[0-9][^/]*)?$", tree, re.IGNORECASE)
    programs = image.names(f"{tree}/bin") or ()
    holds_only_it = all(map(_PART_OF_NSYS.fullmatch, image.names(tree) or ())) and all(
        name.startswith(("nsys", "nsight")) for name in programs
    )
    return bool(is_named_for_it or holds_only_it)


def _called_by(image: Image, called_as: str, script: str) -> Iterator[str]:
    """The paths to an nsys that a shell script spells, in its own order."""
    head = image.head(script)
    if not re.match(rb"#!.*sh\b", head):
        return
    text = re.sub(r"(?m)^\s*#.*|[\"']", "", head.decode(errors="replace"))
    for name, value in re.findall(r"(?m)^\s*(?:export\s+)?(\w+)=([\w./-]+)\s*$", text):
        text = re.sub(rf"\$(\{{{name}\}}|{name}\b)", value, text)
    for computed, literal in re.findall(r"(\$\w+|[})`])?((?:/[\w.+-]+)*/nsys)(?![\w./-])", text):
        # A computed start is the script's own folder, or one above it, in every wrapper seen.
        folders = [posixpath.dirname(path) for path in (script, called_as)]
        starts = [folder + "/.." * up for up in (0, 1) for folder in folders] if computed else [""]
        yield from (start + literal for start in starts)
