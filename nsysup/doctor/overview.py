"""The few lines about the machine with which doctor opens."""

from collections import Counter

from nsysup.doctor.check_cupti import folder_in_effect
from nsysup.doctor.facts import Facts
from nsysup.tools.cupti import CUPTI
from nsysup.versions import dotted


def overview(facts: Facts) -> dict[str, str]:
    container = facts.host.container
    system = [facts.settings.host.name, container and f"{container} container", facts.host.is_wsl and "WSL2"]
    return {
        "nsys": _nsys(facts),
        "cupti": _cupti(facts),
        "driver": _driver(facts),
        "gpus": _gpus(facts),
        "system": ", ".join(part for part in (*system, facts.mps and "MPS running") if isinstance(part, str)),
    }


def _nsys(facts: Facts) -> str:
    copy = facts.nsys.winner
    if copy is None:
        return "none"
    cuda = facts.cuda_of(copy)
    level = f", knows CUDA {dotted(cuda)}" if cuda else ""
    why = facts.nsys.selection.reason if facts.nsys.through_shim and facts.nsys.installation else "first on PATH"
    return f"{dotted(copy.version or ()) or 'unknown version'} from {copy.origin}{level}: {copy.path} ({why})"


def _cupti(facts: Facts) -> str:
    folder, chosen = folder_in_effect(facts), facts.cupti.installation
    if chosen and folder and folder.parent == chosen.path:
        return f"{dotted(chosen.version)} ({facts.cupti.selection.reason})"
    unused = f"; {chosen} is selected, but only the shims, `exec` and `env` apply it" if chosen else ""
    return (f"{folder} (set by {CUPTI.folder_variable})" if folder else "the one that nsys bundles") + unused


def _driver(facts: Facts) -> str:
    if not facts.driver.is_present:
        return "none"
    cuda = facts.hardware.cuda
    return f"{facts.driver.version or 'unknown version'}, for CUDA {dotted(cuda) if cuda else 'of unknown level'}"


def _gpus(facts: Facts) -> str:
    return (
        ", ".join(
            f"{count} x {name}" + (f" (compute capability {dotted(capability)})" if capability else "")
            for (name, capability), count in Counter(facts.driver.gpus).items()
        )
        or "none"
    )
