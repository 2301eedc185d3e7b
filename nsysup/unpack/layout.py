"""Find the product inside what an archive left, and make it a tree that can be moved whole."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from nsysup import links, nsys_tree
from nsysup.files import names_in, remove_tree
from nsysup.platforms import CUPTI, NSYS, Arch, Tool
from nsysup.unpack.archive import is_gui_only


class Product(NamedTuple):
    tool: Tool
    tree: Path
    binary: Path  # nsys itself, or libcupti.
    arch: Arch | None  # As far as the folders' names tell.


def find_product(folder: Path) -> Product | None:
    """The shallowest nsys, or else the shallowest CUPTI. No link is followed."""
    found = []
    for parent, _, names in os.walk(folder):
        place = Path(parent)
        if place == folder:
            continue
        files = [name for name in sorted(names) if not os.path.islink(f"{parent}/{name}")]
        if place.name in nsys_tree.TARGET_FOLDERS and "nsys" in files:
            found.append(Product(NSYS, place.parent, place / "nsys", nsys_tree.TARGET_FOLDERS[place.name]))
        elif place.name in ("lib", "lib64"):
            libraries = (name for name in files if name.startswith("libcupti.so"))
            found += [Product(CUPTI, place.parent, place / name, None) for name in libraries]

    def rank(product: Product) -> tuple[bool, int, bool]:
        # A full install may carry other processors' targets, for remote profiling; they lack a host folder.
        is_guest = bool(product.arch and not (product.tree / product.arch.host_folder).is_dir())
        return product.tool is not NSYS, len(product.tree.parts), is_guest

    return min(found, key=rank, default=None)


def confine_links(tree: Path, packaged_at: str) -> list[str]:
    """Make links into the tree relative, and remove those that lead out of it. Gives the removed ones."""
    every = [
        Path(parent, name)
        for parent, folders, files in os.walk(tree)
        for name in (*folders, *files)
        if os.path.islink(f"{parent}/{name}")
    ]
    for link in every:
        target = os.readlink(link)
        if target.startswith(f"{packaged_at}/"):
            link.unlink()
            link.symlink_to(os.path.relpath(f"{tree}{target.removeprefix(packaged_at)}", link.parent))
    read_link = links.reader_for(tree)
    names = (str(link.relative_to(tree)) for link in every)
    outside = [name for name in names if links.resolve(name, read_link, as_root=False) is None]
    for name in outside:
        (tree / name).unlink()
    return outside


def tame(tree: Path, *, cli_only: bool) -> None:
    """Give a tree that an installer's own script wrote the properties that the extractor would have."""
    tree.chmod(0o755)
    for path in list(tree.iterdir()):
        mode = path.lstat().st_mode
        if cli_only and is_gui_only((tree.name, path.name)):
            remove_tree(path)
        elif stat.S_ISDIR(mode):
            tame(path, cli_only=cli_only)
        elif stat.S_ISREG(mode):
            path.chmod(0o755 if mode & 0o111 else 0o644)
        elif not stat.S_ISLNK(mode):
            path.unlink()


def link_programs(tree: Path, arch: Arch) -> None:
    """Point bin/ at the real programs. A redist archive has unfilled templates there."""
    bin_folder = tree / "bin"
    if bin_folder.is_symlink() or not bin_folder.is_dir():
        remove_tree(bin_folder)
        bin_folder.mkdir()
        bin_folder.chmod(0o755)
    for program in nsys_tree.PROGRAMS:
        remove_tree(bin_folder / program)
        place = nsys_tree.program_places(program, arch)[0]
        if (tree / place).is_file():
            (bin_folder / program).symlink_to(f"../{place}")


def gather_licence(tree: Path, folder: Path) -> str | None:
    """The licence's name in the tree. A wheel or an old archive keeps it outside, so it is moved in."""
    places = [tree, *(parent for parent in tree.parents if parent.is_relative_to(folder))]
    places += [*folder.glob("*.dist-info"), *folder.glob("*.dist-info/licenses")]
    for place in places:
        for name in names_in(place) if place.resolve().is_relative_to(folder.resolve()) else ():
            path = place / name
            if re.fullmatch(r"(EULA|LICENSE)(\.txt)?", name, re.I) and stat.S_ISREG(path.lstat().st_mode):
                path.replace(tree / name)
                return name
    return None
