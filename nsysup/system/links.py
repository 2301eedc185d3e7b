"""Resolve symbolic links inside a tree that is not the machine's root."""

import os
from collections.abc import Callable
from pathlib import Path

MAX_HOPS = 40  # Linux's own limit.

ReadLink = Callable[[str], str | None]


def reader_for(root: Path) -> ReadLink:
    def read(path: str) -> str | None:
        try:
            return os.readlink(f"{root}{path}")
        except OSError:
            return None

    return read


def resolve(path: str, read_link: ReadLink, *, as_root: bool) -> str | None:
    """Follow every link in a path, which is written from the tree's top as `/a/b`.

    With `as_root` the tree is a container's file system, where an absolute link starts again from
    the top and `..` stops there. Without it, either one leaves the tree. Leaving and looping give None.
    """
    done: list[str] = []
    todo = path.split("/")[::-1]
    hops = 0
    while todo:
        part = todo.pop()
        if part == "..":
            if not done and not as_root:
                return None
            del done[-1:]
        elif part not in ("", "."):
            target = read_link("/" + "/".join([*done, part]))
            if target is None:
                done.append(part)
                continue
            hops += 1
            if hops > MAX_HOPS or (target.startswith("/") and not as_root):
                return None
            if target.startswith("/"):
                done.clear()
            todo += target.split("/")[::-1]
    return "/" + "/".join(done)
