"""A capture on another host, which needs only sh and tar: no Python, root or internet."""

import os
import shutil
import signal
import tarfile
from pathlib import Path
from typing import IO

from nsysup.activation.environment import link_folder_of
from nsysup.catalog.hardware import hardware_of
from nsysup.doctor import diagnose
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding, Remedy, Severity
from nsysup.errors import NsysupError
from nsysup.machine.driver import PROC_VERSION, Driver, module_version
from nsysup.profile.checks import Captured, watch
from nsysup.profile.job import Job
from nsysup.profile.relay import Relay
from nsysup.profile.ssh import MARK, Ssh
from nsysup.store.installation import Installation
from nsysup.system.arch import ARCH_BY_NAME
from nsysup.system.debug import ignoring
from nsysup.system.events import Events
from nsysup.system.files import temporary_name
from nsysup.tools.cupti import CUPTI
from nsysup.tools.nsys import IMPORTER, NSYS, TARGET_FOLDER
from nsysup.versions import dotted

_SURVEY = f"""
home=${{XDG_CACHE_HOME:-$HOME/.cache}}/nsysup/remote
uname -sm; echo "$home"; echo $(ls "$home" 2>/dev/null); head -n 1 {PROC_VERSION} 2>/dev/null; echo
"""
# One rename publishes it, as in a store. Of two that race, the second finds the name taken.
_RECEIVE = """
work=$1/.work-$$; mkdir -p "$work" || exit
trap 'rm -rf "$work"' 0; trap exit 1 13 15
tar -xf - -C "$work" && [ -e "$work/whole" ] && { [ -d "$1/$2" ] || mv "$work/$2" "$1/" || [ -d "$1/$2" ]; }
"""
_RUN = 'mkdir -p "$1/out" && echo $$ >"$1/pid" && shift && exec "$@"'
_SEND_BACK = f'echo; echo {MARK}; cd "$1/out" && tar -cf - .'


class Remote:
    def __init__(self, ssh: Ssh, events: Events) -> None:
        self._ssh = ssh
        self._events = events
        system, self._home, names, driver, *_ = ssh.ask("reach", _SURVEY).split("\n") + [""] * 4
        self._present = names.split()
        self._driver = Driver(module_version(driver))
        if system.removeprefix("Linux ") not in ARCH_BY_NAME:
            raise NsysupError(f"{ssh.host} is {system!r}", "nsysup profiles on Linux, for x86_64 and Arm servers.")
        self.arch = ARCH_BY_NAME[system.removeprefix("Linux ")]

    def provide_nsys(self, nsys: Installation) -> str:
        """Return the program's path on the host."""
        return f"{self._provide(nsys, nsys.real_tree(), follow_links=False)}/{TARGET_FOLDER[self.arch]}/nsys"

    def provide_cupti(self, cupti: Installation) -> str:
        """Return the folder on the host for CUPTI's variable."""
        link_folder = link_folder_of(CUPTI, cupti)
        # A linked CUPTI is nothing but links to the original, so those are followed.
        return f"{self._provide(cupti, link_folder.parent, follow_links=True)}/{link_folder.name}"

    def _provide(self, installation: Installation, tree: Path, *, follow_links: bool) -> str:
        """Copy a tree to the host unless it is there, and return its folder there."""
        name = f"{installation.tool}-{dotted(installation.version)}-{installation.arch}"
        if name not in self._present:
            self._events.note(f"Copying {installation} to {self._ssh.host}:{self._home}, once")
            with self._ssh.session("copy to", _RECEIVE, self._home, name) as (stream, _):
                _pack(tree, name, stream, follow_links=follow_links)
        return f"{self._home}/{name}"

    def check(self, nsys: Installation, program: str, facts: Facts) -> list[Finding]:
        script = f'"$1" --version 2>&1 && "${{1%/*}}"/../*/{IMPORTER} --version 2>&1; true'
        said = self._ssh.ask("run nsys on", script, program)
        findings = diagnose.check_text(self._ssh.host, said, facts, set())
        hardware = hardware_of(self._driver, facts.catalog)
        for objection in nsys.objections(hardware):
            if objection.is_fatal:
                fix = Remedy([f"nsysup install auto --cuda {dotted(hardware.cuda or ())} --arch {self.arch}"])
                findings.append(Finding(objection.id, Severity.ERROR, objection.reason, [f"On {self._ssh.host}"], fix))
        return findings

    def capture(self, job: Job, program: str, cupti: str | None, facts: Facts, *, sudo: bool) -> Captured:
        settings, ssh = facts.settings, self._ssh
        output = settings.cwd / (job.option("output") or "report")
        run = f"{self._home}/run-{os.urandom(6).hex()}"
        argv = [program, *job.with_output(f"{run.replace('%', '%%')}/out/{output.name}").arguments]
        argv = [*(["sudo"] if sudo else []), "env", *([f"{CUPTI.folder_variable}={cupti}"] if cupti else []), *argv]

        def forward(number: int) -> None:
            with ignoring(NsysupError):
                ssh.ask("signal", 'kill -s "$2" "$(cat "$1/pid")"', run, signal.Signals(number).name[3:])

        # ssh itself must outlive Ctrl-C, since nsys takes that as its cue to write the report.
        shielded = ["/bin/sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh"]
        terminal = os.isatty(0) and os.isatty(1)
        relay = Relay([*shielded, *ssh.argv(_RUN, [run, *argv], terminal=terminal)], settings.environ, forward)
        _, sightings = watch(relay.output())
        try:
            files = self._bring_back(run, output.parent, overwrite=job.overwrites)
        except (NsysupError, OSError, tarfile.TarError) as error:
            hint = f"Whatever nsys wrote is still in {ssh.host}:{run}/out"
            raise NsysupError(f"cannot bring the report back: {error}", hint) from error
        ssh.ask("tidy up on", 'rm -rf "$1"', run)
        return Captured(relay.status, files, sightings, facts)

    def _bring_back(self, run: str, folder: Path, *, overwrite: bool) -> list[Path]:
        files = []
        with self._ssh.session("read from", _SEND_BACK, run) as (_, stream):
            while stream.readline() not in (f"{MARK}\n".encode(), b""):
                pass
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                # Only plain files, and only by their own names: the host chooses nothing else on this side.
                for member in filter(tarfile.TarInfo.isreg, archive):
                    path = folder / Path(member.name).name.lstrip(".")
                    if path.exists() and not overwrite:
                        path = path.with_stem(f"{path.stem}-{run[-6:]}")
                    _save(archive.extractfile(member), path)
                    files.append(path)
        return files


def _pack(tree: Path, name: str, stream: IO[bytes], *, follow_links: bool) -> None:
    def without_gui_or_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        parts = member.name.split("/")
        return None if NSYS.is_gui(parts) or NSYS.is_of_another_tool(parts) else member

    with tarfile.open(fileobj=stream, mode="w|", dereference=follow_links, format=tarfile.GNU_FORMAT) as archive:
        archive.add(tree, name, filter=without_gui_or_owner)
        archive.addfile(tarfile.TarInfo("whole"))  # tar does not always notice a stream that was cut off.


def _save(content: IO[bytes] | None, path: Path) -> None:
    assert content
    draft = temporary_name(path)
    try:
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
