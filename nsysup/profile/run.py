"""One capture from start to end."""

from typing import NamedTuple

from nsysup.activation import lookup
from nsysup.activation.environment import changes_for
from nsysup.activation.toolset import selected_toolset
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding
from nsysup.errors import NsysupError
from nsysup.profile import checks, local
from nsysup.profile.checks import Captured
from nsysup.profile.job import Job, with_unique_output
from nsysup.profile.remote import Remote
from nsysup.profile.ssh import Ssh
from nsysup.settings import Settings
from nsysup.store.store import Stores
from nsysup.system.events import Events
from nsysup.tools.cupti import CUPTI
from nsysup.tools.nsys import NSYS

_TOOLS_USED = (NSYS, *NSYS.libraries)


class ProfileRequest(NamedTuple):
    job: Job
    target: str | None = None
    sudo: bool = False
    check: bool = True


class BoundToFail(NsysupError):
    def __init__(self, findings: list[Finding]) -> None:
        super().__init__("not profiling, since this run is bound to fail", checks.SKIP_HINT)
        self.findings = findings


def capture(request: ProfileRequest, settings: Settings, stores: Stores, events: Events) -> Captured:
    request = request._replace(job=with_unique_output(request.job, settings, events))
    if request.check:
        checks.check_output_place(request.job, settings, as_root=request.sudo and not request.target)
    if request.target is not None:
        return _there(request, Ssh(request.target, settings), settings, stores, events)
    return _here(request, settings, stores, events)


def _here(request: ProfileRequest, settings: Settings, stores: Stores, events: Events) -> Captured:
    # As under `exec`, so that the selection holds with or without the shims, and under sudo.
    changes = changes_for(selected_toolset(_TOOLS_USED, settings.host, settings, stores))
    applied = settings._replace(environ=changes.applied_to(settings.environ))
    facts = Facts(applied, stores)
    facts.caller = Facts(settings, stores)
    if request.check:
        if findings := checks.before(request.job, facts, as_root=request.sudo):
            raise BoundToFail(findings)
        checks.check_program(request.job, applied)
    nsys = lookup.what_runs("nsys", applied, stores).file
    if nsys is None:
        raise NsysupError("there is no nsys on PATH", "Run `nsysup install auto`.")
    return local.capture(request.job, nsys, facts, events, sudo=request.sudo)


def _there(request: ProfileRequest, ssh: Ssh, settings: Settings, stores: Stores, events: Events) -> Captured:
    remote = Remote(ssh, events)
    toolset = selected_toolset(_TOOLS_USED, remote.arch, settings, stores)
    nsys, cupti = toolset.get(NSYS), toolset.get(CUPTI)
    if nsys is None:
        hint = f"Run `nsysup install VERSION --arch {remote.arch}`, and `nsysup use` it."
        raise NsysupError("--target copies the selected nsys, and none of nsysup's is selected", hint)
    facts = Facts(settings, stores, about_this_machine=False)
    program = remote.provide_nsys(nsys)
    if request.check and (findings := checks.blocking(request.job, remote.check(nsys, program, facts))):
        raise BoundToFail(findings)
    folder = remote.provide_cupti(cupti) if cupti else None
    return remote.capture(request.job, program, folder, facts, sudo=request.sudo)
