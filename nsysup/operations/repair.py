"""`doctor --fix`: a plan that can be shown, and then carried out. No system setting is ever changed."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from nsysup import process
from nsysup.activation import pins, shims
from nsysup.activation.environment import cupti_link_folder
from nsysup.activation.selection import GLOBAL, LOCAL, SHELL
from nsysup.catalog.suitability import objections
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import INFO, Finding, MendStore, Obtain, PipUninstall, Select
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.operations import upkeep, use
from nsysup.operations.install import install
from nsysup.operations.link import link
from nsysup.operations.request import Request
from nsysup.operations.resolve import Resolver
from nsysup.platforms import CUPTI, Tool
from nsysup.store.store import Store
from nsysup.versions import Spec

_PIP_TIMEOUT = 300


class Step(NamedTuple):
    description: str
    run: Callable[[], None]


def plan(findings: Iterable[Finding], facts: Facts, events: Events) -> list[Step]:
    """Findings come worst first, so the worst one decides each tool's version."""
    steps: dict[object, Step | None] = {}
    for repair in (each for finding in findings if finding.severity != INFO for each in finding.remedy.repairs):
        if isinstance(repair, PipUninstall):
            steps.setdefault(repair.argv, _pip_step(repair, facts))
        elif isinstance(repair, MendStore):
            steps.setdefault(repair.root, _mend_step(Store(repair.root, facts.settings.host)))
        elif repair.spec.tool not in steps:
            step = (
                _obtain_step(repair, facts, events)
                if isinstance(repair, Obtain)
                else _select_step(repair, facts, events)
            )
            steps[repair.spec.tool] = step
    return list(filter(None, steps.values()))


def _pip_step(repair: PipUninstall, facts: Facts) -> Step:
    def run() -> None:
        result = process.run(repair.argv, facts.settings.environ, timeout=_PIP_TIMEOUT)
        if not result.ok:
            raise NsysupError(f"pip failed: {result.complaint}", "Run that command as the environment's owner.")

    return Step(f"Run {shlex.join(repair.argv)}", run)


def _mend_step(store: Store) -> Step:
    def run() -> None:
        with upkeep.writing(store):
            store.create()
            upkeep.recover(store)
            upkeep.update_short_names(store)
            shims.write(store)
        for cupti in store.entries(CUPTI, store.host):
            if cupti.is_usable:
                cupti_link_folder(cupti)

    return Step(f"Repair the shims and links in {store.root}", run)


def _obtain_step(repair: Obtain, facts: Facts, events: Events) -> Step | None:
    settings, stores = facts.settings, facts.stores
    resolver = Resolver(settings, events, repair.hardware, use_cache=False)
    if settings.mirror:
        resolver.refresh()  # So that the plan names a release that the mirror has.
    spec = repair.spec
    is_selected = spec == facts.choice(spec.tool).selection.spec
    release = resolver.resolve(spec, settings.host)
    faults = objections(release.tool, release.version, release.cuda, repair.hardware)
    current = facts.choice(spec.tool).installation
    if not is_selected and (any(each.is_fatal for each in faults) or (current and current.version == release.version)):
        events.warn(f"there is no {spec.tool} within reach that would help", "Add one to the mirror.")
        return None

    def run() -> None:
        install(Request(release.spec, settings.host), resolver, settings, stores, events)
        if not is_selected:
            _record(release.spec, facts, events)

    return Step(f"Install {release}" + ("" if is_selected else f", and {_selecting(spec.tool, facts)}"), run)


def _select_step(repair: Select, facts: Facts, events: Events) -> Step:
    def run() -> None:
        if repair.link_first:
            link(repair.link_first, None, None, facts.settings, facts.stores, force=False)
        _record(repair.spec, facts, events)

    start = f"Link {repair.link_first}" if repair.link_first else f"Take the installed {repair.spec}"
    return Step(f"{start}, and {_selecting(repair.spec.tool, facts)}", run)


def _selecting(tool: Tool, facts: Facts) -> str:
    selection = facts.choice(tool).selection
    if _is_out_of_reach(tool, facts):
        return "leave selecting it to you, since this shell or job has its own choice"
    return f"pin it in {selection.origin}" if selection.scope == LOCAL else "make it your default"


def _is_out_of_reach(tool: Tool, facts: Facts) -> bool:
    """A variable is the shell's own, and a new default would switch the user's other jobs too."""
    scope = facts.choice(tool).selection.scope
    return scope == SHELL or (scope != LOCAL and use.is_in_job(facts.settings))


def _record(spec: Spec, facts: Facts, events: Events) -> None:
    selection = facts.choice(spec.tool).selection
    if _is_out_of_reach(spec.tool, facts):
        events.warn(f"{spec.tool} {spec.version_text} is not selected yet", f'Run: eval "$(nsysup env {spec})"')
    elif selection.scope == LOCAL:
        pins.write(Path(selection.origin), spec)
    else:
        use.record(spec, GLOBAL, facts.settings, facts.stores)
