"""What this machine's driver and GPUs ask of a release, cheaply enough for `install` and `use`."""

import os
from contextlib import suppress

from nsysup.catalog.suitability import Hardware, hardware_of, objections
from nsysup.events import Events
from nsysup.files import text_of, write_whole
from nsysup.machine import driver
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.versions import AUTO, Spec


def detect(settings: Settings, *, thorough: bool = False, remember: bool = True) -> Hardware:
    """Asking the driver takes longer than the rest of `use`, so the answer is kept until it changes."""
    traces = driver.traces(settings)
    if not (traces or thorough):
        return Hardware()
    import json

    from nsysup.catalog import storage

    key = [text_of("/proc/sys/kernel/random/boot_id"), text_of(driver.PROC_VERSION)]
    key += [f"{path} {os.stat(path).st_mtime_ns}" for path in traces if path != driver.PROC_VERSION]
    memo = settings.cache_dir / "hardware.json"
    with suppress(ValueError, TypeError):
        old_key, *levels = json.loads(text_of(memo))
        if old_key == key and not thorough:
            return Hardware(*(tuple(map(int, level)) if level else None for level in levels))
    found = driver.inspect(settings)
    hardware = hardware_of(found, storage.load(settings))
    if remember and not found.hung and not thorough:
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            write_whole(memo, json.dumps([key, *hardware]).encode())
    return hardware


def warn_if_unsuitable(
    installation: Installation, given: Hardware, settings: Settings, events: Events, *, remember: bool = True
) -> None:
    """With a CUDA level given, or another architecture, it is meant for another machine than this."""
    is_for_here = installation.arch is settings.host and not given.cuda
    hardware = detect(settings, remember=remember) if is_for_here else given
    cuda = installation.cuda if hardware.cuda else None
    for objection in objections(installation.tool, installation.version, cuda, hardware):
        auto = Spec(installation.tool, keyword=AUTO)
        events.warn(objection.reason, f"`nsysup install {auto}` picks the newest release that suits a machine.")
