"""From the SPECs on a command line to installations, for every command that does not download."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from nsysup.activation.selection import NOTHING, installation_of, require, selected
from nsysup.errors import NsysupError, UsageError
from nsysup.platforms import TOOLS, Arch, Tool
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import AUTO, SYSTEM, Spec

if TYPE_CHECKING:
    from nsysup.catalog.suitability import Hardware


def choose(
    specs: Sequence[Spec], arch: Arch, settings: Settings, stores: Stores, hardware: "Hardware | None" = None
) -> dict[Tool, Installation | None]:
    """For each tool named, its installation, or None for `system`."""
    choices: dict[Tool, Installation | None] = {}
    for spec in specs:
        if spec.tool in choices:
            raise UsageError(f"two versions of {spec.tool} were given", "Give one of nsys and one of cupti at most.")
        if spec.keyword == AUTO:
            choices[spec.tool] = _best_installed(spec, arch, settings, stores, hardware)
        else:
            choices[spec.tool] = None if spec.keyword == SYSTEM else require(stores, spec, arch)
    return choices


def with_selected(
    choices: dict[Tool, Installation | None], arch: Arch, settings: Settings, stores: Stores
) -> dict[Tool, Installation | None]:
    """Fill in, for each tool that was not named, whatever is selected here."""
    selections = {tool: selected(settings, stores, tool) for tool in TOOLS if tool not in choices}
    made = {tool: selection for tool, selection in selections.items() if selection.scope != NOTHING}
    return {tool: installation_of(selection, stores, arch) for tool, selection in made.items()} | choices


def _best_installed(
    spec: Spec, arch: Arch, settings: Settings, stores: Stores, hardware: "Hardware | None"
) -> Installation:
    from nsysup.catalog.suitability import Hardware, best
    from nsysup.operations.resolve import hardware_for_auto

    found = best(stores.installed(spec.tool, arch), hardware_for_auto(hardware or Hardware(), settings))
    if found is None:
        raise NsysupError(f"no installed {spec.tool} suits this machine", f"Run `nsysup install {spec}`.")
    return found
