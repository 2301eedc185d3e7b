"""Changing a store so that SIGKILL at any moment leaves a whole installation or none."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nsysup.store import receipt
from nsysup.store.store import Store
from nsysup.system import owner
from nsysup.system.arch import ARCHES
from nsysup.system.debug import ignoring
from nsysup.system.files import names_in, remove_tree, text_of, write_whole
from nsysup.tools import TOOLS

# In a work folder: the finished tree, and a note of the store folder that is being cleared for it.
_READY, _INTENT = "ready", "intent"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def work_folder(store: Store) -> Iterator[Path]:
    """A private folder on the store's file system. Its heartbeat tells other nodes that it is in use."""
    store.create()
    folder = store.staging / owner.token()
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(owner.HEARTBEAT_SECONDS):
            with ignoring(OSError):
                os.utime(folder)

    try:
        folder.mkdir(0o700)
        threading.Thread(target=beat, daemon=True).start()
        yield folder
    finally:
        stop.set()
        _finish_and_delete(store, folder)


def recover(store: Store) -> None:
    """Finish what dead processes began, and clear their litter."""
    for name in names_in(store.staging):
        path = store.staging / name
        if owner.is_abandoned(path):
            with ignoring(OSError):  # Another user's, or another process was quicker.
                claimed = store.staging / owner.token()
                if os.access(path, os.W_OK, follow_symlinks=False):
                    _finish_and_delete(store, path.rename(claimed))


def publish(tree: Path, destination: Path) -> bool:
    """Give a finished tree its name. False if another process got there first."""
    try:
        tree.rename(destination)
    except OSError:
        if not os.path.lexists(destination):
            raise
        return False
    return True


def replace(store: Store, work: Path, tree: Path, destination: Path) -> None:
    if not _exchange(tree, destination):
        tree.rename(work / _READY)
        remove(store, work, destination)
        publish(work / _READY, destination)


def remove(store: Store, work: Path, destination: Path) -> None:
    """Take an installation out of sight at one stroke. It is deleted with the work folder."""
    write_whole(work / _INTENT, os.fsencode(destination.relative_to(store.root)))
    try:
        destination.rename(work / "removed")
    except FileNotFoundError:
        pass
    except OSError as error:
        # overlayfs cannot rename a folder that comes from an earlier image layer.
        if error.errno != errno.EXDEV:
            raise
        with ignoring(FileNotFoundError):  # Another process finished it.
            _remove_in_place(store, destination)


def _remove_in_place(store: Store, tree: Path) -> None:
    """Remove first the binary, by which a tree counts as installed, and last the receipt, which marks it as ours."""
    while binary := _binary_in(store, tree):
        # The real file goes first, so that one step ends its links too. A linked original is not ours to touch.
        ours = [path for path in (binary.resolve(), binary) if path.parent.resolve().is_relative_to(tree.resolve())]
        if not ours:
            break
        ours[0].unlink()
    for name in names_in(tree):
        if name != receipt.RECEIPT_FILE:
            remove_tree(tree / name)
    (tree / receipt.RECEIPT_FILE).unlink(missing_ok=True)
    tree.rmdir()


def _binary_in(store: Store, tree: Path) -> Path | None:
    """Return the file by which one of the store's trees counts as installed."""
    for tool in TOOLS:
        for arch in ARCHES:
            if tree.parent == store.folder(tool, arch) and (binary := tool.find_binary(tree, arch)):
                return Path(binary)
    return None


def _finish_and_delete(store: Store, work: Path) -> None:
    """Carry out a work folder's intent if it was cut short, then delete the folder."""
    intent = Path(text_of(work / _INTENT))
    destination = store.root / intent
    if intent.parts and not intent.is_absolute() and ".." not in intent.parts:
        with ignoring(OSError):
            if destination.is_dir() and not destination.is_symlink() and not _binary_in(store, destination):
                _remove_in_place(store, destination)
            if (work / _READY).is_dir():
                publish(work / _READY, destination)
        remove_tree(work / _INTENT)  # Before `ready` is taken apart, so that half of it is never published.
    remove_tree(work)


def _exchange(first: Path, other: Path) -> bool:
    """Swap two folders atomically, where the C library and the file system can."""
    try:
        import ctypes

        renameat2 = ctypes.CDLL(None).renameat2
    except (ImportError, AttributeError):
        return False
    return bool(renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)
