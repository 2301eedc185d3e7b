"""Tcl modulefiles, which both Lmod and Environment Modules load."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nsysup.activation import pins
from nsysup.activation.environment import changes_for
from nsysup.errors import NsysupError
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.system.arch import ARCHES, Arch
from nsysup.system.files import make_folder, names_in, text_of, write_whole
from nsysup.tools import TOOLS
from nsysup.tools.tool import Tool
from nsysup.versions import dotted

_OPENING = "#%Module1.0\n# Written by `nsysup modulefiles`, which replaces and removes this file.\n"


class Written(NamedTuple):
    files: dict[Path, Installation]
    defaults: list[Installation]
    removed: list[Path]
    kept: list[Path]  # Someone else's files, under names that we would have used.


def write(folder: Path, stores: Stores, arch: Arch) -> Written:
    installed = [installation for tool in TOOLS for installation in stores.installed(tool, arch)]
    files = {folder / installation.tool.name / dotted(installation.version): installation for installation in installed}
    defaults = [default for tool in TOOLS if (default := _default(tool, stores, arch))]
    # All the text first, so that a path that cannot be carried changes nothing.
    texts = {path: _modulefile(installation) for path, installation in files.items()}
    for default in defaults:
        # Without this the newest is the default, and every install would move it.
        line = f"module-version {default.tool}/{dotted(default.version)} default"
        texts[folder / default.tool.name / ".modulerc"] = [line]
    kept = [path for path in texts if os.path.lexists(path) and not _is_ours(path)]
    present = [folder / tool.name / name for tool in TOOLS for name in names_in(folder / tool.name)]
    for other in ARCHES:
        if other is not arch and any(_is_ours(path) and f" ({other})}}" in text_of(path) for path in present):
            raise NsysupError(f"{folder} holds the modulefiles for {other}", f"Use another folder for {arch}.")
    for path, lines in texts.items():
        if path not in kept:
            make_folder(path.parent)
            write_whole(path, os.fsencode(_OPENING + "".join(f"{line}\n" for line in lines)))
    removed = [path for path in present if path not in texts and _is_ours(path)]
    for path in removed:
        path.unlink()
    return Written({path: files[path] for path in files if path not in kept}, defaults, removed, kept)


def _is_ours(path: Path) -> bool:
    return not path.is_symlink() and text_of(path, len(_OPENING)) == _OPENING


def _default(tool: Tool, stores: Stores, arch: Arch) -> Installation | None:
    for store in (stores.site, *stores.all):
        if store.default_file(tool).exists():
            spec = pins.read(store.default_file(tool), tool)
            return None if spec.keyword else stores.find(spec, arch)
    return None


def _modulefile(installation: Installation) -> Sequence[str]:
    tool = installation.tool
    changes = changes_for({tool: installation})
    description = f"{tool.title}{str(installation).removeprefix(tool.name)}"
    return [
        f"module-whatis {{{description} ({installation.arch})}}",
        f"conflict {tool}",
        *(f"prepend-path {name} {_braced(value)}" for name, value in changes.prepend.items()),
        *(f"setenv {name} {_braced(value)}" for name, value in changes.set.items()),
    ]


def _braced(text: str) -> str:
    # Braces keep Tcl off it, but both systems go on to write it into Lua or shell code.
    if bad := re.search(r"[\x00-\x1f\x7f{}\\\"'`$]", text):
        hint = "Use a store with a plainer path (NSYSUP_ROOT)."
        raise NsysupError(f"a modulefile cannot carry the {bad[0]!r} in {text!r}", hint)
    return f"{{{text}}}"
