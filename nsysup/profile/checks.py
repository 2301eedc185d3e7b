"""Doctor's checks around a capture."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nsysup.doctor import check_report, check_system, diagnose, log_scan
from nsysup.doctor.explain import explain_log
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding, Remedy, SeenIn, Severity, has_error, worst_first
from nsysup.doctor.log_scan import Sighting
from nsysup.errors import NsysupError
from nsysup.profile.job import Job
from nsysup.settings import Settings
from nsysup.system.files import may_write
from nsysup.traces import header

_ONLY_FOR_CUDA = ("nsys-too-old", "gpu-unsupported", "cupti-missing", "cupti-mismatch")
_GENERATED = re.compile(rb"^Generated:\r?\n((?:[ \t]+/.*\n)+)", re.MULTILINE)
REPORT_ENDINGS = (".nsys-rep", ".qdrep", ".qdstrm")
SKIP_HINT = "To run all the same, add --no-checks."


class Captured(NamedTuple):
    status: int
    files: list[Path]
    sightings: dict[str, Sighting]
    facts: Facts  # Those against which to explain it.

    @property
    def reports(self) -> list[Path]:
        return [path for path in self.files if path.suffix in REPORT_ENDINGS]


class Watched(NamedTuple):
    files: list[Path]  # Those that nsys says it wrote.
    sightings: dict[str, Sighting]  # The faults in all the output.


class Verdict(NamedTuple):
    findings: list[Finding]
    is_good: bool  # There is a whole report, with kernels if CUDA was traced.


def before(job: Job, facts: Facts, *, as_root: bool) -> list[Finding]:
    """Return the findings that make this run bound to fail."""
    findings = diagnose.check_machine(facts, diagnose.QUICK_CHECKS)
    metrics = job.option("gpu-metrics-devices")
    if metrics not in (None, "none", "help") and not as_root:
        findings += [
            finding._replace(severity=Severity.ERROR)
            for finding in check_system.counters(facts)
            if finding.id == "counter-permission"
        ]
    return blocking(job, [finding for finding in findings if not (as_root and finding.id == "tmp-unusable")])


def blocking(job: Job, findings: Iterable[Finding]) -> list[Finding]:
    return [
        finding
        for finding in findings
        if finding.severity == Severity.ERROR and (job.traces_cuda or finding.id not in _ONLY_FOR_CUDA)
    ]


def check_output_place(job: Job, settings: Settings, *, as_root: bool = False) -> None:
    """nsys would run the job, and only then put the report in /tmp, which a compute node wipes."""
    output = job.option("output")
    if output is None:
        return
    path = settings.cwd / f"{output.removesuffix('.nsys-rep')}.nsys-rep"
    if "%" not in str(Path(output).parent) and not (path.parent.is_dir() and (as_root or may_write(path.parent))):
        raise NsysupError(
            f"cannot write a report in {path.parent}", f"Create that folder, or change --output.\n{SKIP_HINT}"
        )
    if "%" not in output and path.exists() and not job.overwrites:
        raise NsysupError(f"{path} exists", f"Change --output, or add --force-overwrite=true.\n{SKIP_HINT}")


def check_program(job: Job, settings: Settings) -> None:
    program = job.command[0]
    if not (os.path.exists(settings.cwd / program) if "/" in program else settings.which(program)):
        failure = NsysupError(f"cannot find the program {program!r}", f"Check its name and PATH.\n{SKIP_HINT}")
        failure.exit_status = 127
        raise failure


def watch(output: Iterable[bytes]) -> Watched:
    """Read a capture's output as it goes by, in bounded memory."""
    files: dict[Path, None] = {}

    def noting() -> Iterator[bytes]:
        tail = b""
        for chunk in output:
            text = (tail + chunk).replace(b"\r", b"\n").replace(b"\n\n", b"\n")
            if b"Generated:" in text:  # Far quicker than the pattern.
                for block in _GENERATED.findall(text):
                    files.update(dict.fromkeys(Path(os.fsdecode(line.strip())) for line in block.splitlines()))
            tail = text[-4096:]
            yield chunk

    sightings = log_scan.scan(noting())
    return Watched(list(files), sightings)


def _with_plain_cause(empty: Finding, captured: Captured, facts: Facts) -> Finding:
    """Replace an empty report's list of possible causes with the one that this run showed, if it showed one."""
    empty = empty._replace(severity=Severity.ERROR)
    if 0 < captured.status < 128:
        cause, fix = f"the program failed, with status {captured.status}", "Its own messages are above."
    elif facts.about_this_machine and not facts.driver.is_present:
        cause, fix = "this machine has no NVIDIA driver", "Run it on a GPU node, or take cuda out of --trace."
    else:
        return empty
    return empty._replace(evidence=[empty.evidence[0], f"Likely cause: {cause}"], remedy=Remedy([f"# {fix}"]))


def after(job: Job, captured: Captured) -> Verdict:
    """Return the findings for a finished capture."""
    facts = captured.facts
    findings = explain_log("nsys's output", captured.sightings, facts, set())
    files = [file for file in map(header.read, filter(os.path.isfile, captured.reports)) if file]
    reports = [file for file in files if file.kind == header.REPORT]
    if not reports:
        if not has_error(findings):
            summary = "nsys left only a stream, and no report" if files else "nsys wrote no report"
            command = shlex.join(["nsysup", "doctor", *(str(file.path) for file in files)])
            findings.append(
                Finding("no-report", Severity.ERROR, summary, [f"Its status was {captured.status}"], Remedy([command]))
            )
        return Verdict(worst_first(findings), is_good=False)
    is_good = True
    reports_with_cuda = reports if job.traces_cuda else []
    for report in reports_with_cuda:
        examined = check_report.examine(report, facts, set(captured.sightings))
        if examined.kernel_count is None and report.is_whole:  # No nsys here can open it, which is no fault of its own.
            findings += [finding._replace(severity=Severity.WARNING) for finding in examined.findings]
        elif not report.is_whole or any(finding.id == "no-cuda-data" for finding in examined.findings):
            is_good = False
            findings += [
                _with_plain_cause(finding, captured, facts) if finding.id == "no-cuda-data" else finding
                for finding in examined.findings
            ]
    went_wrong = captured.status or not is_good
    worth_saying = {
        finding.id: finding
        for finding in findings
        if finding.source != SeenIn.LOG or (went_wrong and finding.severity == Severity.ERROR)
    }
    return Verdict(worst_first(worth_saying.values()), is_good)
