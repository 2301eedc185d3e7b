"""Checks of the CUPTI that nsys and the frameworks will load."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from nsysup import nsys_tree
from nsysup.activation.selection import NOTHING
from nsysup.catalog.suitability import objections
from nsysup.doctor import remedies
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import ERROR, WARNING, Finding, MendStore, Remedy
from nsysup.files import names_in
from nsysup.machine import cupti
from nsysup.platforms import CUPTI, CUPTI_PATH_VARIABLE
from nsysup.versions import dotted, parse_name


def folder_in_effect(facts: Facts) -> Path | None:
    """The NSYS_CUPTI_LIBRARY_PATH that nsys will see."""
    choice = facts.cupti
    if facts.through_shim and choice.selection.scope != NOTHING:
        return choice.installation.path / nsys_tree.CUPTI_LINK_FOLDER if choice.installation else None
    value = facts.settings.environ.get(CUPTI_PATH_VARIABLE)
    return Path(value) if value else None


def loadable(facts: Facts) -> Iterator[Finding]:
    choice, folder = facts.cupti, folder_in_effect(facts)
    if choice.error:
        fix = remedies.meet_selection(choice, facts)
        yield Finding("cupti-missing", ERROR if facts.through_shim else WARNING, choice.error.message, [], fix)
    if folder is None:
        return
    slots = nsys_tree.cupti_slots(name for name in names_in(folder) if os.path.exists(folder / name))
    if not slots:
        summary = f"nsys will load no CUPTI and trace nothing: {folder} has no libcupti.so.<major>.<minor>"
        fix = Remedy([f"unset {CUPTI_PATH_VARIABLE}", f"# Or have it set up: nsysup link {shlex.quote(str(folder))}"])
        if choice.installation and folder.parent == choice.installation.path:
            fix = Remedy([f"nsysup use {choice.installation.spec}"], [MendStore(choice.installation.store_root)])
        yield Finding("cupti-missing", ERROR, summary, [f"{CUPTI_PATH_VARIABLE} names that folder"], fix)
        return
    level = min(slots)
    for objection in objections(CUPTI, level, level, facts.hardware):
        severity = ERROR if objection.is_fatal else WARNING
        fix = remedies.fitting_cupti(facts).then(Remedy(["# Or go back to nsys's own: nsysup use cupti@system"]))
        yield Finding(objection.id, severity, objection.reason, [str(folder / slots[level])], fix)


def shadowed(facts: Facts) -> Iterator[Finding]:
    folders = list(filter(None, facts.settings.environ.get("LD_LIBRARY_PATH", "").split(":")))
    wheels = [each for each in facts.packages if each.name.startswith("nvidia-cuda-cupti")] if folders else []
    for wheel in wheels:
        own = next((Path(file) for file in wheel.files() if "/libcupti.so" in file), None)
        rivals = (Path(folder, own.name) for folder in folders) if own else ()
        rival, wanted = next(filter(os.path.exists, rivals), None), parse_name(wheel.version)
        found = cupti.version_of(rival, facts.settings) if rival else None
        if own and found and wanted and found[:2] < wanted[0][:2]:
            summary = f"CUPTI {dotted(found)} on LD_LIBRARY_PATH beats the newer one that Python's packages expect"
            evidence = [f"Loads: {rival}", f"Expected: {wheel.name} {wheel.version}, at {own}"]
            fix = Remedy([f'export LD_LIBRARY_PATH={shlex.quote(str(own.parent))}:"$LD_LIBRARY_PATH"'])
            yield Finding("cupti-shadowed", WARNING, summary, evidence, fix)


CHECKS = (loadable, shadowed)
