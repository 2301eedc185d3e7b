"""From a location to a verified tree in a work folder. Nothing is run before the checksum's verdict."""

import errno
import os
from pathlib import Path
from typing import NamedTuple

from nsysup import process
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.fetch.download import Download
from nsysup.files import remove_tree, text_of
from nsysup.operations.obtain import Checksum, obtain
from nsysup.settings import Settings
from nsysup.unpack import layout
from nsysup.unpack.archive import Unpacked, unpack
from nsysup.unpack.errors import UnreadableInstaller
from nsysup.unpack.limits import MAX_HEADER_BYTES
from nsysup.urls import redacted

_INSTALLER_TIMEOUT = 1800


class Staged(NamedTuple):
    unpacked: Unpacked
    product: layout.Product
    source: str
    sha256: str
    verified: str | None


def stage(
    location: str,
    checksum: Checksum | None,
    work: Path,
    settings: Settings,
    events: Events,
    *,
    cli_only: bool,
    cache_dir: Path | None,
    keep: bool = True,
) -> Staged:
    folder = work / "unpacked"

    def read(download: Download) -> Unpacked:
        remove_tree(folder)
        try:
            return unpack(download.chunks, folder, cli_only=cli_only, check_md5=checksum is None)
        except UnreadableInstaller:
            remove_tree(folder)
            return Unpacked(folder, is_installer=True)

    def save(download: Download) -> None:
        with (work / "installer.run").open("wb") as file:
            file.writelines(download.chunks)

    unpacked, digest = obtain(location, checksum, read, settings, events, cache_dir=cache_dir, keep=keep)
    if checksum:
        events.note(f"Checked against {checksum}")
    elif unpacked.md5_checked:
        events.note("No SHA-256 is known; checked the installer's own MD5, which catches damage only")
    else:
        events.note(f"Not checked: no checksum is known. Its SHA-256 is {digest}")

    product = layout.find_product(folder)
    if unpacked.is_installer and not (product and product.tree == folder / "pkg"):
        events.note("This installer is not laid out as expected, so its own script will unpack it")
        # Keeping every download whole for this rare case would cost all others a second write.
        obtain(location, Checksum(digest, None), save, settings, events, cache_dir=cache_dir, keep=keep)
        _run_installer(work, folder, settings)
        layout.tame(folder, cli_only=cli_only)
        unpacked, product = unpacked._replace(checksums=None), layout.find_product(folder)
    if product is None:
        hint = "Use a Linux x86_64 or sbsa download of Nsight Systems or CUPTI."
        raise NsysupError(f"{redacted(location)} holds neither nsys nor CUPTI", hint)
    verified = "sha256" if checksum else "md5" if unpacked.md5_checked else None
    return Staged(unpacked, product, redacted(location), digest, verified)


def _run_installer(work: Path, folder: Path, settings: Settings) -> None:
    installer = work / "installer.run"
    remove_tree(folder)
    folder.mkdir()
    # An older Makeself stops at an option that it does not know.
    script = text_of(installer, MAX_HEADER_BYTES)
    options = [option for option in ("--accept", "--nox11", "--nochown") if f"{option})" in script]
    argv: list[str | Path] = ["/bin/sh", installer, *options, "--target", work / "payload"]
    argv += ["--", "-noprompt", "-targetpath", folder / "pkg"]
    result = process.run(argv, {**settings.environ, "TMPDIR": str(work)}, timeout=_INSTALLER_TIMEOUT, cwd=work)
    if os.strerror(errno.ENOSPC) in result.output:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if not result.ok:
        hint = "NVIDIA's script needs Perl and its Env module. Or install this release's .deb with --from."
        raise NsysupError(f"the installer's own script failed: {result.complaint}", hint)
