"""A lock that saves duplicate downloads. Correctness never rests on it: NFS and Lustre may have none."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import filelock

from nsysup.store.store import Store
from nsysup.system.debug import debug, ignoring
from nsysup.system.events import Events
from nsysup.system.files import exact_modes

DEFAULT_WAIT_SECONDS = 900.0


@contextmanager
def one_at_a_time(store: Store, name: str, what: str, wait: float, events: Events) -> Iterator[None]:
    path = store.meta / "locks" / f"{name}.lock"
    with ExitStack() as stack:
        try:
            store.make_folder(path.parent)
            with ignoring(FileExistsError), exact_modes():  # Every user of the store must be able to open it.
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
            # A soft lock would outlive a killed holder, and make every later install wait.
            lock = filelock.FileLock(path, mode=0o666, fallback_to_soft=False)
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except filelock.Timeout:
                events.note(f"Waiting up to {wait:g} s for another process that is installing {what}")
                stack.enter_context(lock.acquire(timeout=wait))
        except filelock.Timeout:
            events.warn(f"gave up waiting for the lock {path}; installing alongside its holder")
        except (OSError, NotImplementedError) as error:
            debug("going on without the lock %s: %r", path, error)
        yield
