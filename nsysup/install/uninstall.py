"""Remove an installation, and the defaults that named it."""

from pathlib import Path

from nsysup.activation import pins
from nsysup.activation.selection import default_files
from nsysup.errors import NsysupError, UsageError
from nsysup.settings import Settings
from nsysup.store import receipt, staging
from nsysup.store.installation import Installation
from nsysup.store.maintenance import clean_up_after_killed_runs, explaining_write_errors, update_all_short_names
from nsysup.store.store import Store, Stores
from nsysup.system import owner
from nsysup.system.arch import ARCHES, Arch
from nsysup.system.debug import ignoring
from nsysup.system.events import Events
from nsysup.system.files import names_in, text_of, write_whole
from nsysup.tools.spec import Spec, parse_spec
from nsysup.versions import dotted


def find_removable(spec: Spec, arch: Arch, stores: Stores, *, force: bool) -> Installation | None:
    """Return the one installation that a SPEC names, if it may go. None if an interrupted run removed it."""
    if spec.keyword:
        raise UsageError(f"uninstall needs a version, not `{spec.keyword}`", "See `nsysup list`.")
    entries = [entry for entry in stores.entries(spec.tool, arch, spec.prefix) if entry.could_be_build(spec.build)]
    matches = [entry for entry in entries if entry.is_usable or receipt.read(entry.folder)]
    matches = [match for match in matches if match.version == spec.prefix] or matches
    if not matches:
        if any(_was_being_removed(store, spec) for store in stores.all):
            return None
        raise NsysupError(f"{spec.tool} {spec.version_text} is not installed for {arch}", "See `nsysup list`.")
    versions = sorted({match.version for match in matches})
    if len(versions) > 1:
        message = f"{spec} is ambiguous: it matches {', '.join(map(dotted, versions))}"
        raise NsysupError(message, "Name the one to remove.")
    installation = matches[0]
    if not force and receipt.read(installation.folder) is None:
        raise NsysupError(f"nsysup did not install {installation.path}", "Add --force to remove it all the same.")
    if not force and _is_site_default(installation, stores):
        hint = "Choose another with `nsysup use VERSION --site`, or add --force."
        raise NsysupError(f"{installation} is the site default, which other users rely on", hint)
    return installation


def uninstall(
    spec: Spec, installation: Installation | None, settings: Settings, stores: Stores, events: Events
) -> None:
    """Remove what `find_removable` returned, or finish an interrupted removal."""
    store = stores.holding(installation) if installation else stores.own
    with explaining_write_errors(store):
        store.create()
        # Outlives a kill or Ctrl-C, so that the same command again succeeds instead of finding nothing.
        marker = store.staging / owner.token()
        write_whole(marker, str(installation.spec if installation else spec).encode())
        clean_up_after_killed_runs(store)
        if installation:
            with staging.work_folder(store) as work:
                staging.remove(store, work, installation.path)
        update_all_short_names(store)
        for path in default_files(settings, stores, spec.tool):
            if _clear_if_orphaned(path, installation.spec if installation else spec, stores):
                events.note(f"Cleared the default in {path}")
        marker.unlink(missing_ok=True)


def _was_being_removed(store: Store, spec: Spec) -> bool:
    for name in names_in(store.staging):
        with ignoring(NsysupError):
            removed = parse_spec(text_of(store.staging / name, 100))
            if removed.tool is spec.tool and spec.matches(removed.prefix):
                return True
    return False


def _is_site_default(installation: Installation, stores: Stores) -> bool:
    if installation.store_root != stores.site.root:
        return False
    try:
        default = pins.read(stores.site.default_file(installation.tool), installation.tool)
    except NsysupError:
        return False
    return not default.keyword and default.matches(installation.version)


def _clear_if_orphaned(path: Path, removed: Spec, stores: Stores) -> bool:
    """Clear a default that named the removed version, unless another store or architecture has it."""
    with ignoring(NsysupError, PermissionError):
        default = pins.read(path, removed.tool)
        named_it = not default.keyword and (default.matches(removed.prefix) or removed.matches(default.prefix))
        if named_it and not any(stores.find(default, arch) for arch in ARCHES):
            path.unlink()
            return True
    return False
