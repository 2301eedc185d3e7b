"""Give a finished tree its place in the user's store."""

from pathlib import Path

from nsysup.errors import NsysupError
from nsysup.files import names_in
from nsysup.operations import upkeep
from nsysup.platforms import Arch
from nsysup.settings import Settings
from nsysup.store import receipt, staging
from nsysup.store.installation import Installation
from nsysup.store.store import Store, Stores
from nsysup.versions import Spec


def publish(
    tree: Path, spec: Spec, arch: Arch, work: Path, settings: Settings, stores: Stores, *, force: bool
) -> tuple[Installation, bool]:
    """Gives the installation, and whether it is this tree and not a quicker process's."""
    store = stores.own
    folder = store.folder(spec.tool, arch)
    store.make_folder(folder)
    # The same version keeps its folder's name, so that paths in mounts and modulefiles stay good.
    old = next((each for each in store.entries(spec.tool, arch) if each.version == spec.prefix), None)
    new = old or Installation(spec.tool, spec.prefix, arch, str(folder / spec.version_text), store.root)
    try:
        is_ours = _put_in_place(tree, new, old is not None, work, store, force=force)
        upkeep.settle(new, settings, stores)
    except KeyboardInterrupt:
        # After a kill, the litter tells the next run to do this. Ctrl-C leaves none.
        if new.is_usable:
            upkeep.settle(new, settings, stores)
        raise
    return new, is_ours


def _put_in_place(tree: Path, place: Installation, is_taken: bool, work: Path, store: Store, *, force: bool) -> bool:
    if not is_taken:
        if place.path.is_symlink():  # A short name, left by a longer version.
            place.path.unlink()
        return staging.publish(tree, place.path)
    recorded, fresh = receipt.read(place.folder), receipt.read(tree)
    if recorded is None and not force and names_in(place.path):
        message = f"{place.path} is in the way, and nsysup did not make it"
        raise NsysupError(message, "Move it, or add --force to replace it.")
    is_upgrade = bool(recorded and fresh and recorded.cli_only and not fresh.cli_only)
    if place.is_usable and not (force or is_upgrade):
        return False
    staging.replace(store, work, tree, place.path)
    return True
