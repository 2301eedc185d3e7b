"""Fixes that depend on the machine: which release to get, and how to make it the one that runs."""

import shlex
from typing import NamedTuple

from nsysup.activation import advice
from nsysup.activation.selection import Scope
from nsysup.doctor.facts import Facts, ToolFacts
from nsysup.doctor.finding import Obtain, PipUninstall, Remedy, Select
from nsysup.machine import packages
from nsysup.machine.discovery import OURS, Copy
from nsysup.sources import SOURCE_NAMES
from nsysup.store import receipt
from nsysup.store.installation import Installation
from nsysup.system import manifest
from nsysup.tools import runner_of
from nsysup.tools.cupti import CUPTI
from nsysup.tools.nsys import FIRST_WITHOUT_VOLTA, NSYS, find_importer
from nsysup.tools.spec import AUTO, LATEST, Spec
from nsysup.tools.suitability import VOLTA, Hardware, best_for
from nsysup.tools.tool import Tool
from nsysup.versions import Version

_LIBRARY_PACKAGES = {
    "libdw": ("libdw1", "elfutils-libs"),
    "libelf": ("libelf1", "elfutils-libelf"),
    "libssh": ("libssh-4", "libssh"),
    "libpfm": ("libpfm4", "libpfm"),
    "libglib-2": ("libglib2.0-0", "glib2"),
}


class Need(NamedTuple):
    """What another nsys must offer, beyond suiting the machine."""

    cuda: Version | None = None
    version: Version = ()


def standard(finding_id: str, facts: Facts, need: Need | None = None) -> Remedy:
    """The fix that manifests/signatures.json gives for this kind of fault."""
    return expand(manifest.load("signatures")["faults"][finding_id]["fix"], facts, need)


def expand(lines: list[str], facts: Facts, need: Need | None = None) -> Remedy:
    def part(line: str) -> Remedy:
        if line == "{another nsys}":
            return another_nsys(facts, need or Need())
        if line == "{newer nsys}":
            current = facts.nsys.winner.version if facts.about_this_machine and facts.nsys.winner else None
            return another_nsys(facts, Need(version=(*current, 1) if current else ()))
        return fitting_cupti(facts) if line == "{fitting cupti}" else Remedy([line])

    return Remedy().then(*map(part, lines))


def another_nsys(facts: Facts, need: Need) -> Remedy:
    """One that is on the machine already if it suits, and else the release to install."""
    hardware = facts.hardware._replace(cuda=max(filter(None, (facts.hardware.cuda, need.cuda)), default=None))
    copies = [copy for copy in facts.nsys.copies if copy != facts.nsys.winner] if facts.about_this_machine else []
    at_hand = [copy for copy in copies if _serves(copy, facts, hardware, need)]
    stale = facts.nsys.winner.package if at_hand and facts.nsys.winner else None
    if stale and next((copy for copy in copies if copy.on_path), None) in at_hand:
        return pip_uninstall(stale, facts)  # The next on PATH will do.
    if copy := max(at_hand, key=lambda copy: (copy.origin == OURS, copy.version), default=None):
        return switch_to(copy, facts)
    releases = [
        release for release in facts.catalog.releases_of(NSYS, facts.settings.host) if release.version >= need.version
    ]
    # The mirror's, if it has one that suits. Advice must be right even where it takes more work to follow.
    listed = [release for release in releases if release.key in facts.catalog.listed]
    suitable = [release for release in listed if not release.objections(hardware)]
    release = best_for(hardware, suitable or releases)
    if release is None:
        return Remedy(["# No newer release is known. To look for one:", "nsysup refresh"])
    remedy = _install(release.spec, hardware, facts)
    fallback = best_for(Hardware(hardware.cuda, VOLTA), releases)
    if not hardware.compute_capability and release.version >= FIRST_WITHOUT_VOLTA and fallback:
        return remedy.then(Remedy([f"# On a V100 or an older GPU, take {fallback.spec} instead."]))
    return remedy


def switch_to(copy: Copy, facts: Facts) -> Remedy:
    spec = Spec(NSYS, copy.version or ())
    if copy.origin == OURS:
        return Remedy(_use(spec, facts), [Select(spec)])
    binary = facts.binary_of(copy)
    return Remedy([f"nsysup link {shlex.quote(str(binary))}", *_use(spec, facts)], [Select(spec, binary)])


def fitting_cupti(facts: Facts) -> Remedy:
    release = best_for(facts.hardware, facts.catalog.releases_of(CUPTI, facts.settings.host))
    if release is None or not facts.hardware.cuda:
        return Remedy(["# On the machine with the GPU:", "nsysup install cupti@auto", "nsysup use cupti@auto"])
    return _install(release.spec, facts.hardware, facts)


def suitable_release(tool: Tool, facts: Facts) -> Remedy:
    """Return the steps that install and select `auto`, which also works where only conda is in reach."""
    if best_for(facts.hardware, facts.catalog.releases_of(tool, facts.settings.host)) is None:
        return Remedy([f"# No release of {tool} that nsysup knows suits this machine."])
    return _install(Spec(tool, keyword=AUTO), facts.hardware, facts)


def reinstall(installation: Installation) -> Remedy:
    """Return the command that fetches an installation again, from the source that it came from."""
    recorded = receipt.read(installation.folder)
    # A source with a client of its own writes its name first, as in `pip:FILE`.
    source = recorded.source.partition(":")[0] if recorded else ""
    options = f" --source {source}" if source in SOURCE_NAMES else ""
    return Remedy([f"nsysup install {installation.spec}{options} --force"])


def meet_selection(choice: ToolFacts, facts: Facts) -> Remedy:
    """For a selection that cannot be met. With no scope, the pin itself was unreadable."""
    spec = choice.selection.spec
    if choice.selection.scope == Scope.NOTHING:
        return Remedy([f"# {choice.error and choice.error.hint}"])
    return Remedy([f"nsysup install {spec}"], [Obtain(spec, facts.hardware)])


def shims_first(facts: Facts, tool: Tool) -> Remedy:
    runner = runner_of(tool)
    if facts.program(runner).through_shim:
        return Remedy()
    return Remedy([advice.path_fix(runner.name, facts.settings, facts.stores)])


def pip_uninstall(package: packages.Package, facts: Facts) -> Remedy:
    """Both stale packages at once, since one pulls the other back in."""
    stale = (packages.NSYS_CLI, packages.DLPROF)
    present = {other.name for other in facts.packages if other.site == package.site}
    argv = packages.uninstall_command(package, [name for name in stale if name in present], facts.settings)
    return Remedy([shlex.join(argv), "hash -r"], [PipUninstall(tuple(argv))])


def install_library(library: str | None) -> Remedy:
    names = _LIBRARY_PACKAGES.get((library or "").partition(".")[0])
    if names is None:
        return Remedy([f"# Install the package that provides {library}."] if library else [])
    return Remedy([f"sudo apt-get install {names[0]}  # or: sudo dnf install {names[1]}"])


def _serves(copy: Copy, facts: Facts, hardware: Hardware, need: Need) -> bool:
    if not (copy.version and copy.works and copy.version >= need.version) or copy.package:
        return False
    current = facts.nsys.active
    floor = current.version if current and current.works else None
    # Going back helps only a GPU that newer releases dropped.
    if (
        floor
        and copy.version < floor
        and not any(objection.is_fatal for objection in NSYS.objections(floor, None, hardware))
    ):
        return False
    cuda = facts.cuda_of(copy)
    is_whole = copy.origin == OURS or find_importer(facts.binary_of(copy))
    return bool(cuda and is_whole and not NSYS.objections(copy.version, cuda, hardware))


def _install(spec: Spec, hardware: Hardware, facts: Facts) -> Remedy:
    # A keyword, so that a repair can fall back on whatever a mirror has that suits.
    repair = Obtain(Spec(spec.tool, keyword=AUTO if hardware.cuda else LATEST), hardware)
    return Remedy([f"nsysup install {spec}", *_use(spec, facts)], [repair])


def _use(spec: Spec, facts: Facts) -> list[str]:
    if not facts.about_this_machine:
        return [f"nsysup use {spec}"]
    facts = facts.caller or facts
    scope = facts.about(spec.tool).selection.scope
    lines = [f"unset {spec.tool.variable}"] if scope == Scope.SHELL else []
    return [
        *lines,
        f"nsysup use {spec}{' --local' if scope == Scope.LOCAL else ''}",
        *shims_first(facts, spec.tool).lines,
    ]
