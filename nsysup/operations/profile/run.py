"""One capture from start to end."""

from typing import NamedTuple

from nsysup.activation import lookup
from nsysup.activation.environment import changes_for
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.operations.choose import with_selected
from nsysup.operations.profile import checks, local
from nsysup.operations.profile.checks import Captured
from nsysup.operations.profile.job import Job, named_apart
from nsysup.operations.profile.remote import Remote
from nsysup.operations.profile.ssh import Ssh
from nsysup.platforms import CUPTI, NSYS
from nsysup.settings import Settings
from nsysup.store.store import Stores


class Request(NamedTuple):
    job: Job
    target: str | None = None
    sudo: bool = False
    check: bool = True


class BoundToFail(NsysupError):
    def __init__(self, findings: list[Finding]) -> None:
        super().__init__("not profiling, since this run is bound to fail", checks.SKIP_HINT)
        self.findings = findings


def capture(request: Request, settings: Settings, stores: Stores, events: Events) -> tuple[Captured, Facts]:
    """Gives what nsys left, and the facts against which to explain it."""
    request = request._replace(job=named_apart(request.job, settings, events))
    if request.check:
        checks.check_output_place(request.job, settings, as_root=request.sudo and not request.target)
    if request.target is not None:
        return _there(request, Ssh(request.target, settings), settings, stores, events)
    return _here(request, settings, stores, events)


def _here(request: Request, settings: Settings, stores: Stores, events: Events) -> tuple[Captured, Facts]:
    # As under `exec`, so that the selection holds with or without the shims, and under sudo.
    changes = changes_for(with_selected({}, settings.host, settings, stores))
    applied = settings._replace(environ=changes.applied_to(settings.environ))
    facts = Facts(applied, stores)
    facts.caller = Facts(settings, stores)
    if request.check:
        if findings := checks.before(request.job, facts, as_root=request.sudo):
            raise BoundToFail(findings)
        checks.check_program(request.job, applied)
    nsys = lookup.typed("nsys", applied, stores).file
    if nsys is None:
        raise NsysupError("there is no nsys on PATH", "Run `nsysup install auto`.")
    return local.capture(request.job, nsys, applied, events, sudo=request.sudo), facts


def _there(request: Request, ssh: Ssh, settings: Settings, stores: Stores, events: Events) -> tuple[Captured, Facts]:
    remote = Remote(ssh, events)
    choices = with_selected({}, remote.arch, settings, stores)
    nsys, cupti = choices.get(NSYS), choices.get(CUPTI)
    if nsys is None:
        hint = f"Run `nsysup install VERSION --arch {remote.arch}`, and `nsysup use` it."
        raise NsysupError("--target copies the selected nsys, and none of nsysup's is selected", hint)
    facts = Facts(settings, stores, about_this_machine=False)
    program = remote.provide(nsys)
    if request.check and (findings := checks.blocking(request.job, remote.check(nsys, program, facts))):
        raise BoundToFail(findings)
    folder = remote.provide(cupti) if cupti else None
    return remote.capture(request.job, program, folder, facts, sudo=request.sudo), facts
