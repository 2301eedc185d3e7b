"""Which files to mount where, so that typing `nsys` in a container runs ours."""

import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nsysup import nsys_tree
from nsysup.activation.shims import CONTAINER_HOME
from nsysup.containers.image import Image
from nsysup.containers.locate import Found, is_replaceable
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.store.installation import Installation
from nsysup.versions import dotted


class Mount(NamedTuple):
    source: Path
    target: str

    @property
    def is_file(self) -> bool:
        return self.source.is_file()


def tree_of(nsys: Installation) -> Path:
    """The real folder, since a link's absolute target would mean nothing in a container."""
    binary = nsys.binary.resolve()
    if binary.parent.name != nsys.arch.target_folder:
        message = f"{nsys} is linked to {binary}, which is not part of a whole install"
        raise NsysupError(message, f"Run `nsysup install {nsys.spec} --force`.")
    return binary.parent.parent


def has_sound_bin(nsys: Installation) -> bool:
    link = tree_of(nsys) / "bin/nsys"
    return link.is_symlink() and not link.readlink().is_absolute() and link.resolve() == nsys.binary.resolve()


def for_image(image: Image, found: Found | None, nsys: Installation, launcher: Callable[[], Path]) -> list[Mount]:
    """Cover the image's own folder where that works. Otherwise mount beside it, with a launcher on PATH."""
    if found and found.tree and is_replaceable(image, found):
        inside = {path.removeprefix(f"{found.tree}/") for path in found.passes if path.startswith(f"{found.tree}/")}
        ours = {nsys.arch.target_folder, f"{nsys.arch.target_folder}/nsys"}
        ours |= {"bin", "bin/nsys"} if has_sound_bin(nsys) else set()
        if inside <= ours:
            return [Mount(tree_of(nsys), found.tree)]
    if not image.is_program("/bin/sh"):
        hint = "Give --dest, and put DEST/bin on the container's PATH."
        raise NsysupError(f"{image.name} has neither an nsys folder to cover nor a /bin/sh for a launcher", hint)
    return [Mount(tree_of(nsys), CONTAINER_HOME), Mount(launcher(), _launcher_place(image, found))]


def _launcher_place(image: Image, found: Found | None) -> str:
    # A mount covers a link's target and never the link, so that target must be nsys's alone.
    if found and "nsys" in posixpath.basename(real := image.resolve(found.entry)):
        return real
    earlier = image.path[: image.path.index(posixpath.dirname(found.entry))] if found else image.path
    free = [folder for folder in earlier if "nsys" not in (image.names(folder) or ())]
    if not free:
        raise NsysupError(f"there is no free place for nsys on the PATH of {image.name}", "Give --dest.")
    # /usr/local/nvidia is where GPU runtimes mount the driver, so take a folder that exists.
    folder = min(free, key=lambda folder: (folder != "/usr/local/bin", image.names(folder) is None))
    return image.resolve(f"{folder}/nsys")


def cupti_mount(cupti: Installation, folder: str, names: list[str], whose: str, events: Events) -> Mount:
    """Over the bundled library of the same major release, which is the one that nsys loads for it."""
    slots, level = nsys_tree.cupti_slots(names), cupti.version[:2]
    fitting = [each for each in slots if each[0] == level[0]]
    if not fitting:
        has = ", ".join(map(dotted, sorted(slots)[-3:])) or "none"
        hint = f"Its newest slots: {has}. Choose a CUPTI of one of those major releases, or another nsys."
        raise NsysupError(f"{whose} has no slot for CUPTI {dotted(level)}", hint)
    slot = level if level in slots else max(fitting)
    if slot != level:
        events.warn(f"{whose} has no slot for CUPTI {dotted(level)}, so it goes over {slots[slot]}")
    return Mount(cupti.binary.resolve(), f"{folder}/{slots[slot]}")
