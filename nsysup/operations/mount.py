"""From an image's name and a choice of versions to the mounts."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from nsysup import manifest
from nsysup.activation import shims
from nsysup.activation.selection import NOTHING, selected
from nsysup.containers import engines, plan, squashfs
from nsysup.containers.image import FolderImage, Image
from nsysup.containers.locate import Found, find_nsys
from nsysup.containers.plan import Mount
from nsysup.errors import NsysupError, UsageError
from nsysup.events import Events
from nsysup.files import names_in
from nsysup.nsys_tree import TARGET_FOLDERS
from nsysup.operations import upkeep
from nsysup.operations.choose import choose
from nsysup.platforms import CUPTI, NSYS, Arch
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import SYSTEM, Spec


class Request(NamedTuple):
    image: str
    nsys: Spec | None = None
    cupti: Spec | None = None
    dest: str | None = None
    arch: Arch | None = None
    engine: str | None = None  # The one to ask first.
    must_look: bool = False


class Planned(NamedTuple):
    mounts: list[Mount]
    image: str
    kind: str | None = None  # None: the image was not looked at.
    nsys: Installation | None = None


def plan_mounts(request: Request, settings: Settings, stores: Stores, events: Events) -> Planned:
    name = _plain_name(request.image)
    if request.dest and (not request.dest.startswith("/") or not posixpath.normpath(request.dest).strip("/")):
        raise UsageError(f"--dest {request.dest!r} is not an absolute path below /", "Name nsys's folder in the image.")
    specs = [request.nsys or _selected_nsys(settings, stores), *([request.cupti] if request.cupti else [])]
    if all(spec.keyword == SYSTEM for spec in specs) and not request.must_look:
        return Planned([], name)
    with _opened(name, request, settings) as image:
        found = find_nsys(image) if image else None
        arch = _arch_of(image, found, request, settings, events)
        choices = choose(specs, arch, settings, stores)
        nsys, cupti = choices[NSYS], choices.get(CUPTI)
        if nsys and image and not request.dest:
            mounts = plan.for_image(image, found, nsys, lambda: _launcher(stores))
        else:
            mounts = [_at_given_place(nsys, name, image, found, request, events)] if nsys else []
        if cupti and nsys:
            folder = f"{mounts[0].target}/{arch.target_folder}"
            mounts.append(plan.cupti_mount(cupti, folder, names_in(nsys.binary.resolve().parent), str(nsys), events))
        elif cupti:
            if not (image and found and found.binary):
                raise NsysupError(f"cannot see which CUPTI the nsys in {name} loads", "Mount an nsys too, with --nsys.")
            folder = posixpath.dirname(found.binary)
            mounts.append(plan.cupti_mount(cupti, folder, image.names(folder) or [], "the image's nsys", events))
    return Planned(mounts, name, image.kind if image else None, nsys)


def _plain_name(name: str) -> str:
    """enroot writes `docker://registry#image` for `registry/image`."""
    if not name or name.startswith("-"):
        raise UsageError(f"{name!r} is not an image", "Name an image, a .sqsh, a .sif or a root folder.")
    return name if os.path.exists(name) else re.sub(r"^docker://", "", name).replace("#", "/", 1)


def _selected_nsys(settings: Settings, stores: Stores) -> Spec:
    selection = selected(settings, stores, NSYS)
    if selection.scope == NOTHING:
        raise NsysupError("no nsys is selected", "Name one with --nsys VERSION, or run `nsysup install auto`.")
    return selection.spec


@contextmanager
def _opened(name: str, request: Request, settings: Settings) -> Iterator[Image | None]:
    path = Path(name)
    looks_like_path = name.startswith(("/", ".")) or name.endswith((".sqsh", ".sif"))
    # A bare name may be both an image and, by chance, a folder here.
    for engine in () if looks_like_path else sorted(engines.ENGINES, key=lambda each: each != request.engine):
        if details := engines.inspect(engine, name, settings):
            with engines.open_image(engine, name, details, settings) as image:
                yield image
            return
    if path.is_dir():
        if not {"bin", "usr", "opt", "etc"} & set(names_in(path)):
            raise NsysupError(f"{name} is not the root folder of an image", "Name the folder that holds its /usr.")
        yield FolderImage(name, "folder", path.resolve())
    elif path.exists() and (settings.which("unsquashfs") or not request.dest):
        yield squashfs.open_file(path, settings)
    elif looks_like_path and not request.dest:
        raise NsysupError(f"{name} does not exist", "Check the path, or give --dest.")
    else:
        yield None


def _arch_of(image: Image | None, found: Found | None, request: Request, settings: Settings, events: Events) -> Arch:
    binary = found.binary if found else None
    named = TARGET_FOLDERS[Path(binary).parent.name] if binary else None
    seen = (image.arch_of() or named) if image else None
    if seen and request.arch and seen is not request.arch:
        raise NsysupError(f"{request.image} is an image for {seen}, not {request.arch}", "Leave --arch out.")
    if not (seen or request.arch):
        events.note(f"Taking {request.image} to be for {settings.host}, like this machine; --arch says otherwise")
    return seen or request.arch or settings.host


def _at_given_place(
    nsys: Installation, name: str, image: Image | None, found: Found | None, request: Request, events: Events
) -> Mount:
    dest = request.dest or manifest.load("images").get(name)
    if dest is None:
        hint = "Pull or import it so that nsysup can look inside, or give nsys's folder in it with --dest."
        raise NsysupError(f"{name} is not a local image, and not one whose layout nsysup knows", hint)
    dest = image.resolve(dest) if image else posixpath.normpath(dest)
    if image and not (found and found.tree == dest):
        names = image.names(dest)
        if image.is_program(dest) or (names and not TARGET_FOLDERS.keys() & set(names)):
            raise NsysupError(f"{dest} in {name} is no nsys folder, so a mount would hide it", "Leave --dest out.")
        runs = f"runs {found.binary or found.entry}" if found else "finds nothing"
        events.warn(f"typing `nsys` in {name} {runs}, which --dest does not cover", "Leave --dest out.")
    if not plan.has_sound_bin(nsys):
        events.warn(f"{nsys} has no bin/nsys link, which the image's own links may lead to")
    return Mount(plan.tree_of(nsys), dest)


def _launcher(stores: Stores) -> Path:
    for store in stores.all:
        if shims.container_launcher(store).is_file():
            return shims.container_launcher(store).resolve()
    with upkeep.writing(stores.own):
        shims.write(stores.own)
    return shims.container_launcher(stores.own).resolve()
