"""The steps around a change to a store. Each can be repeated, so the next run mends a killed one."""

from collections.abc import Iterator
from contextlib import contextmanager

from nsysup.activation import shims
from nsysup.activation.selection import default_files
from nsysup.errors import DISK_FULL, NOT_WRITABLE, NsysupError
from nsysup.files import names_in, write_whole
from nsysup.platforms import ARCHES, NSYS, TOOLS
from nsysup.settings import Settings, may_write
from nsysup.store.installation import Installation
from nsysup.store.store import Store, Stores
from nsysup.versions import Spec, dotted


@contextmanager
def writing(store: Store) -> Iterator[None]:
    """Put a full disk and an unwritable store into words."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL:
            hint = "Free some space, or set NSYSUP_ROOT to a larger disk. --cli-only needs about half as much."
            raise NsysupError(f"not enough disk space in {store.root}: {error.strerror}", hint) from error
        is_ours = str(error.filename or store.root).startswith(str(store.root)) or not may_write(store.root)
        if is_ours and (error.errno in NOT_WRITABLE or not may_write(store.root)):
            hint = "Set NSYSUP_ROOT to a folder that you may write, or run this as the store's owner."
            raise NsysupError(f"the store {store.root} is not writable: {error.strerror}", hint) from error
        raise


def recover(store: Store) -> bool:
    """Finish and clear what killed runs left. Says whether any run, dead or alive, left something."""
    if not (names_in(store.staging) and may_write(store.staging)):
        return False
    from nsysup.store import staging

    staging.recover(store)
    update_short_names(store)
    return True


def update_short_names(store: Store) -> None:
    for tool in TOOLS:
        for arch in ARCHES:
            store.update_short_names(tool, arch)


def settle(installation: Installation, settings: Settings, stores: Stores) -> None:
    """What follows publishing into the user's own store: short names, shims and a first default."""
    store = stores.own
    store.update_short_names(installation.tool, installation.arch)
    shims.write(store)
    if installation.tool is NSYS and not default_files(settings, stores, NSYS):
        store.write_once(store.default_file(NSYS), dotted(installation.version))


def set_default(store: Store, spec: Spec) -> None:
    with writing(store):
        store.create()
        write_whole(store.default_file(spec.tool), f"{spec.version_text}\n".encode(), scratch=store.staging)
        shims.write(store)
