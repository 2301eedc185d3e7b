"""Adopt an nsys or CUPTI that is already on the machine. The original is neither copied nor changed."""

import os
from pathlib import Path

from nsysup import elf, nsys_tree
from nsysup.activation.shims import is_shim
from nsysup.errors import NsysupError
from nsysup.files import make_folder, names_in
from nsysup.machine import cupti
from nsysup.operations import upkeep
from nsysup.operations.publish import publish
from nsysup.platforms import ARCHES, CUPTI, NSYS, TOOLS, Arch
from nsysup.settings import Settings
from nsysup.store import receipt, staging
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import Spec, Version, dotted


def link(
    path: Path, name: Spec | None, arch: Arch | None, settings: Settings, stores: Stores, *, force: bool
) -> tuple[Installation, bool]:
    """Gives the installation, and whether this call made it."""
    if not path.exists():
        raise NsysupError(f"{path} does not exist", "`nsysup which --all` lists the copies on this machine.")
    nsys = _find_nsys(path, arch or settings.host)
    binary = nsys or _find_cupti(path)
    if binary is None:
        hint = "Name an nsys program, its install folder, or a folder that holds lib/libcupti.so."
        raise NsysupError(f"found neither nsys nor CUPTI in {path}", hint)
    ours = (each for tool in TOOLS for other in ARCHES for each in stores.own.entries(tool, other))
    if home := next((each for each in ours if binary.is_relative_to(each.path.resolve())), None):
        return home, False  # Replacing it with a link would delete the very thing linked.
    built_for = elf.arch_for(elf.machine_of(binary)) or arch or settings.host
    if arch and built_for is not arch:
        raise NsysupError(f"{binary} is built for {built_for}, not {arch}", "Leave --arch out.")
    spec = _nsys_spec(binary, built_for, settings) if nsys else Spec(CUPTI, cupti.version_of(binary, settings) or ())
    if name:
        spec = name._replace(tool=NSYS if nsys else CUPTI)
    if not spec.prefix:
        raise NsysupError(f"cannot tell which version {binary} is", "Name it with `--as VERSION`.")

    with upkeep.writing(stores.own):
        upkeep.recover(stores.own)
        with staging.work_folder(stores.own) as work:
            tree = work / "tree"
            if nsys:
                _lay_out_nsys(tree, binary)
            else:
                _lay_out_cupti(tree, binary, spec.prefix, built_for)
            version = dotted(spec.prefix)
            receipt.write(tree, receipt.Receipt(spec.tool.name, version, built_for.name, str(binary), linked=True))
            return publish(tree, spec, built_for, work, settings, stores, force=force)


def _find_nsys(path: Path, preferred: Arch) -> Path | None:
    if path.is_dir():
        found = (nsys_tree.find_program(path, "nsys", arch) for arch in (preferred, *ARCHES))
        places = (*found, f"{path}/nsys", f"{path}/host/{preferred.target_folder}/nsys")
        path = Path(next((place for place in places if place and os.path.isfile(place)), path))
    if not path.is_file() or "cupti" in path.name:
        return None
    if is_shim(path):
        raise NsysupError(f"{path} is one of nsysup's shims", "`nsysup which --all` lists the real copies.")
    return path.resolve()


def _find_cupti(path: Path) -> Path | None:
    if path.is_file():
        return path.resolve()
    trees = [path, path / "extras/CUPTI", *([path.parent] if path.name in ("lib", "lib64") else [])]
    found = next(filter(None, map(nsys_tree.find_cupti_library, trees)), None)
    return Path(found).resolve() if found else None


def _nsys_spec(nsys: Path, arch: Arch, settings: Settings) -> Spec:
    if arch is not settings.host:
        return Spec(NSYS, nsys_tree.version_built_in(nsys) or ())
    answer = nsys_tree.ask_version(nsys, settings.environ)
    if not (answer.ok and (found := nsys_tree.version_in(answer.output))):
        hint = "Link a whole, working install; `nsysup which --all` lists them."
        raise NsysupError(f"{nsys} is not a working nsys: {answer.complaint}", hint)
    return Spec(NSYS, *found)


def _lay_out_nsys(tree: Path, nsys: Path) -> None:
    make_folder(tree / "bin")
    (tree / "bin/nsys").symlink_to(nsys)
    guis = [*nsys.parent.parent.glob("host-linux-*/nsys-ui"), *nsys.parent.glob("nsys-ui")]
    if guis:
        (tree / "bin/nsys-ui").symlink_to(guis[0])


def _lay_out_cupti(tree: Path, library: Path, version: Version, arch: Arch) -> None:
    """Only CUPTI's own files: the original's folder may be /usr/lib, which must not be exposed whole."""
    make_folder(tree / "lib")
    companions = (name for name in names_in(library.parent) if name.startswith(("libnvperf", "libpcsampling")))
    for name in companions:
        (tree / "lib" / name).symlink_to(library.parent / name)
    soname = f"libcupti.so.{dotted(version[: 2 if version < (12,) else 1])}"
    (tree / "lib" / soname).symlink_to(library)
    nsys_tree.link_cupti_for_nsys(tree, tree / "lib" / soname, version, arch)
