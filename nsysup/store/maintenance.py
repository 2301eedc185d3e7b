"""The steps around any change to a store. Each can be repeated, so the next run mends a killed one."""

from collections.abc import Iterator
from contextlib import contextmanager

from nsysup.errors import DISK_FULL, NOT_WRITABLE, NsysupError
from nsysup.store.store import Store
from nsysup.system.arch import ARCHES
from nsysup.system.files import may_write, names_in
from nsysup.tools import TOOLS


@contextmanager
def explaining_write_errors(store: Store) -> Iterator[None]:
    """Turn a full disk or an unwritable store into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL:
            hint = "Free some space, or set NSYSUP_ROOT to a larger disk. --cli-only needs about half as much."
            raise NsysupError(f"not enough disk space in {store.root}: {error.strerror}", hint) from error
        is_in_store = str(error.filename or store.root).startswith(str(store.root))
        if not may_write(store.root) or (is_in_store and error.errno in NOT_WRITABLE):
            hint = "Set NSYSUP_ROOT to a folder that you may write, or run this as the store's owner."
            raise NsysupError(f"the store {store.root} is not writable: {error.strerror}", hint) from error
        raise


def clean_up_after_killed_runs(store: Store) -> bool:
    """Finish and clear what killed runs left. Return whether any run, dead or alive, had left something."""
    if not (names_in(store.staging) and may_write(store.staging)):
        return False
    from nsysup.store import staging

    staging.recover(store)
    update_all_short_names(store)
    return True


def update_all_short_names(store: Store) -> None:
    for tool in TOOLS:
        for arch in ARCHES:
            store.update_short_names(tool, arch)
