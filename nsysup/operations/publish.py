"""Give a finished tree its place in the user's store."""

from pathlib import Path

from nsysup.errors import NsysupError
from nsysup.files import names_in
from nsysup.operations import upkeep
from nsysup.platforms import Arch
from nsysup.settings import Settings
from nsysup.store import receipt, staging
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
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
    if old is None:
        if new.path.is_symlink():  # A short name, left by a longer version.
            new.path.unlink()
        is_ours = staging.publish(tree, new.path)
    else:
        recorded, fresh = receipt.read(old.folder), receipt.read(tree)
        if recorded is None and not force and names_in(old.path):
            message = f"{old.path} is in the way, and nsysup did not make it"
            raise NsysupError(message, "Move it, or add --force to replace it.")
        is_upgrade = bool(recorded and fresh and recorded.cli_only and not fresh.cli_only)
        is_ours = force or is_upgrade or not old.is_usable
        if is_ours:
            staging.replace(store, work, tree, old.path)
    upkeep.settle(new, settings, stores)
    return new, is_ours
