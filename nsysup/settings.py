"""The one frozen view of the environment that every layer works from."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nsysup.errors import NsysupError
from nsysup.platforms import Arch

DEFAULT_SITE_ROOT = "/opt/tools"
META_FOLDER = ".nsysup"


class Settings(NamedTuple):
    environ: Mapping[str, str]
    cwd: Path
    host: Arch
    home: Path
    root: Path
    site_root: Path
    config_dir: Path
    cache_dir: Path
    mirror: str | None
    offline: bool

    @property
    def path(self) -> list[str]:
        """The folders on PATH, in order. An empty entry is the working folder."""
        return [entry or "." for entry in self.environ.get("PATH", os.defpath).split(":")]

    def which(self, program: str) -> str | None:
        places = (os.path.join(self.cwd, folder, program) for folder in self.path)
        return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), None)

    def seconds(self, variable: str, default: float) -> float:
        """A time limit that a variable may override."""
        text = self.environ.get(variable)
        if not text:
            return default
        if not (text.isascii() and text.replace(".", "", 1).isdigit() and float(text) > 0):
            raise NsysupError(f"{variable} is {text!r}", "Set it to a positive number of seconds.")
        return float(text)


def load(environ: Mapping[str, str], cwd: Path, host: Arch) -> Settings:
    """Work out the folders. activation/shim.sh applies the same rules, so change both together."""
    home = Path(environ.get("HOME") or "/nonexistent")

    def named(variable: str) -> Path | None:
        value = environ.get(variable)
        return Path(os.path.normpath(cwd / value)) if value else None

    def xdg(variable: str, default: str) -> Path:
        value = environ.get(variable, "")
        return (Path(value) if value.startswith("/") else home / default) / "nsysup"

    site_root = named("NSYSUP_SITE_ROOT") or Path(DEFAULT_SITE_ROOT)
    root = named("NSYSUP_ROOT")
    if root is None:
        root = site_root if may_write(site_root / META_FOLDER) else xdg("XDG_DATA_HOME", ".local/share")
    mirror = environ.get("NSYSUP_MIRROR", "").strip()
    if mirror and "://" not in mirror:
        mirror = os.path.normpath(cwd / mirror)
    return Settings(
        environ=dict(environ),
        cwd=cwd,
        host=host,
        home=home,
        root=root,
        site_root=site_root,
        config_dir=xdg("XDG_CONFIG_HOME", ".config"),
        cache_dir=named("NSYSUP_CACHE_DIR") or xdg("XDG_CACHE_HOME", ".cache"),
        mirror=re.sub(r"(?<=[^:/])/+$", "", mirror) or None,
        offline=environ.get("NSYSUP_OFFLINE", "").lower() not in ("", "0", "false", "no"),
    )


def may_write(folder: Path) -> bool:
    """Whether this user may write the folder, or else create it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)
