"""Which release suits which driver and GPU."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from nsysup.catalog.catalog import Catalog
from nsysup.machine.driver import Driver
from nsysup.platforms import CUPTI, NSYS, Tool
from nsysup.versions import Version, dotted

TURING = (7, 5)
# The first release of each tool without Pascal and Volta.
NEEDS_TURING_FROM = {NSYS: (2025, 4), CUPTI: (13,)}
# Their importer can reject a whole capture with "Wrong event order".
WRONG_EVENT_ORDER = ((2023, 4, 4), (2024, 1, 1))


class Hardware(NamedTuple):
    """What a release must suit. None stands for unknown, which rules nothing out."""

    cuda: Version | None = None
    compute_capability: Version | None = None  # That of the oldest GPU.


def hardware_of(driver: Driver, catalog: Catalog) -> Hardware:
    branch = (driver.version or "").partition(".")[0]
    cuda = driver.cuda or (catalog.cuda_of_driver((int(branch),)) if branch.isdecimal() else None)
    capabilities = (gpu.compute_capability for gpu in driver.gpus if gpu.compute_capability)
    return Hardware(cuda, min(capabilities, default=None))


class Objection(NamedTuple):
    id: str  # The finding that doctor gives for it.
    reason: str
    is_fatal: bool


def objections(tool: Tool, version: Version, cuda: Version | None, hardware: Hardware) -> list[Objection]:
    """Why this release, which knows CUDA up to `cuda`, does not suit. Worst first."""
    found = []
    name = f"{tool} {dotted(version)}"
    capability = hardware.compute_capability
    if capability and capability < TURING and version >= NEEDS_TURING_FROM[tool]:
        reason = f"{name} does not support this GPU (compute capability {dotted(capability)})"
        found.append(Objection("gpu-unsupported", reason, is_fatal=True))
    if cuda and hardware.cuda:
        driver = f"the driver is for CUDA {dotted(hardware.cuda)}"
        # Within one major release of CUDA, nsys mostly traces all the same, and itself mixes CUPTI versions.
        is_far = cuda[0] != hardware.cuda[0]
        if tool is NSYS and cuda < hardware.cuda:
            found.append(Objection("nsys-too-old", f"{name} knows only CUDA {dotted(cuda)}, and {driver}", is_far))
        if tool is CUPTI and cuda > hardware.cuda:
            found.append(Objection("cupti-mismatch", f"{name} needs CUDA {dotted(cuda)}, and {driver}", is_far))
    if tool is NSYS and version[:3] in WRONG_EVENT_ORDER:
        reason = f'{name} is known to lose captures with "Wrong event order"'
        found.append(Objection("wrong-event-order", reason, is_fatal=False))
    return found


class _Choice(Protocol):
    @property
    def tool(self) -> Tool: ...
    @property
    def version(self) -> Version: ...
    @property
    def cuda(self) -> Version | None: ...


Choice = TypeVar("Choice", bound=_Choice)


def best(choices: Sequence[Choice], hardware: Hardware) -> Choice | None:
    """The newest that suits. Failing that, the nsys that comes nearest among those that can work."""

    def faults(choice: Choice) -> set[str]:
        return {each.id for each in objections(choice.tool, choice.version, choice.cuda, hardware)}

    if suitable := [choice for choice in choices if choice.cuda and not faults(choice)]:
        return max(suitable, key=lambda choice: choice.version)
    usable = [choice for choice in choices if not faults(choice) & {"gpu-unsupported", "cupti-mismatch"}]
    return max(usable, key=lambda choice: (choice.cuda or (), choice.version), default=None)
