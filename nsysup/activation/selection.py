"""Which version is selected, and by whom."""

import os
from pathlib import Path
from typing import NamedTuple

from nsysup.activation import pins
from nsysup.errors import NsysupError
from nsysup.platforms import ARCHES, NSYS, Arch, Tool
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import SYSTEM, Spec, dotted

SHELL, LOCAL, GLOBAL, ROOT, SITE, NOTHING = "shell", "local", "global", "root", "site", "nothing"


class Selection(NamedTuple):
    spec: Spec
    scope: str
    origin: str  # The variable or file.

    @property
    def is_system(self) -> bool:
        return self.spec.keyword == SYSTEM

    @property
    def reason(self) -> str:
        return "nothing is selected" if self.scope == NOTHING else f"set by {self.origin}"


def user_default_file(settings: Settings, tool: Tool) -> Path:
    return settings.config_dir / f"{tool}-version"


def default_files(settings: Settings, stores: Stores, tool: Tool) -> list[tuple[str, Path]]:
    """The defaults that exist, strongest first."""
    files = [(GLOBAL, user_default_file(settings, tool))]
    files += [(SITE if each.root == stores.site.root else ROOT, each.default_file(tool)) for each in stores.all]
    return [(scope, path) for scope, path in files if os.path.lexists(path)]


def selected(settings: Settings, stores: Stores, tool: Tool) -> Selection:
    if text := settings.environ.get(tool.variable):
        return Selection(pins.parse(text, tool, tool.variable), SHELL, tool.variable)
    pin = pins.nearest(settings.cwd, tool)
    for scope, path in [(LOCAL, pin)] if pin else default_files(settings, stores, tool):
        return Selection(pins.read(path, tool), scope, str(path))
    return Selection(Spec(tool, keyword=SYSTEM), NOTHING, "")


def installation_of(selection: Selection, stores: Stores, arch: Arch) -> Installation | None:
    """None means `system`. A selected version that is missing is an error, never a fall back."""
    if selection.is_system:
        return None
    return require(stores, selection.spec, arch, f" ({selection.reason})")


def require(stores: Stores, spec: Spec, arch: Arch, why: str = "") -> Installation:
    if found := stores.find(spec, arch):
        return found
    elsewhere = any(stores.find(spec, other) for other in ARCHES)
    foreign = elsewhere or arch is not stores.own.host
    hint = f"Run `nsysup install {spec}{f' --arch {arch}' if foreign else ''}`."
    if spec.tool is NSYS and () < spec.prefix < (100,):
        hint = f"nsys versions start with a year. For CUPTI, write cupti@{spec.version_text}."
    if others := stores.installed(spec.tool, arch):
        hint += f" Installed: {', '.join(dotted(each.version) for each in others[-8:])}."
    name = f"{spec.tool} {spec.version_text}" if spec.prefix else f"{spec.tool}"
    raise NsysupError(f"{name}{why} is not installed{f' for {arch}' if foreign else ''}", hint)
