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
from nsysup.doctor.finding import ERROR, LOG, WARNING, Finding, Remedy, has_error, worst_first
from nsysup.doctor.log_scan import Sighting
from nsysup.errors import NsysupError
from nsysup.operations.profile.job import Job
from nsysup.reports import header
from nsysup.settings import Settings, may_write

_ONLY_FOR_CUDA = ("nsys-too-old", "gpu-unsupported", "cupti-missing", "cupti-mismatch")
_GENERATED = re.compile(rb"^Generated:\r?\n((?:[ \t]+/.*\n)+)", re.MULTILINE)
REPORT_ENDINGS = (".nsys-rep", ".qdrep", ".qdstrm")
SKIP_HINT = "To run all the same, add --no-checks."


class Captured(NamedTuple):
    status: int
    files: list[Path]
    sightings: dict[str, Sighting]

    @property
    def reports(self) -> list[Path]:
        return [path for path in self.files if path.suffix in REPORT_ENDINGS]


def before(job: Job, facts: Facts, *, as_root: bool) -> list[Finding]:
    """What makes this very run bound to fail."""
    found = diagnose.check_machine(facts, diagnose.QUICK_CHECKS)
    metrics = job.option("gpu-metrics-devices")
    if metrics not in (None, "none", "help") and not as_root:
        found += [
            each._replace(severity=ERROR) for each in check_system.counters(facts) if each.id == "counter-permission"
        ]
    return blocking(job, [each for each in found if not (as_root and each.id == "tmp-unusable")])


def blocking(job: Job, findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.severity == ERROR and (job.traces_cuda or each.id not in _ONLY_FOR_CUDA)]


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


def watch(output: Iterable[bytes]) -> tuple[list[Path], dict[str, Sighting]]:
    """The files that nsys says it wrote, and the faults in all the output, in bounded memory."""
    files: dict[Path, None] = {}

    def noting() -> Iterator[bytes]:
        tail = b""
        for chunk in output:
            text = (tail + chunk).replace(b"\r", b"\n").replace(b"\n\n", b"\n")
            for block in _GENERATED.findall(text) if b"Generated:" in text else ():
                files.update(dict.fromkeys(Path(os.fsdecode(line.strip())) for line in block.splitlines()))
            tail = text[-4096:]
            yield chunk

    sightings = log_scan.scan(noting())
    return list(files), sightings


def _with_plain_cause(empty: Finding, captured: Captured, facts: Facts) -> Finding:
    """What we saw ourselves beats the list of causes that a report alone allows."""
    empty = empty._replace(severity=ERROR)
    if 0 < captured.status < 128:
        cause, fix = f"the program failed, with status {captured.status}", "Its own messages are above."
    elif facts.about_this_machine and not facts.driver.is_present:
        cause, fix = "this machine has no NVIDIA driver", "Run it on a GPU node, or take cuda out of --trace."
    else:
        return empty
    return empty._replace(evidence=[empty.evidence[0], f"Likely cause: {cause}"], remedy=Remedy([f"# {fix}"]))


def after(job: Job, captured: Captured, facts: Facts) -> tuple[list[Finding], bool]:
    """Why the capture is no good, if it is not; and whether it is."""
    findings = explain_log("nsys's output", captured.sightings, facts, set())
    reports = [found for found in map(header.read, filter(os.path.isfile, captured.reports)) if found]
    whole = [each for each in reports if each.kind == header.REPORT]
    if not whole:
        if not has_error(findings):
            summary = "nsys left only a stream, and no report" if reports else "nsys wrote no report"
            command = shlex.join(["nsysup", "doctor", *(str(each.path) for each in reports)])
            findings.append(
                Finding("no-report", ERROR, summary, [f"Its status was {captured.status}"], Remedy([command]))
            )
        return worst_first(findings), False
    is_good = True
    for each in whole if job.traces_cuda else ():
        examined = check_report.examine(each, facts, set(captured.sightings))
        if examined.kernel_count is None and each.is_whole:  # No nsys here can open it, which is no fault of its own.
            findings += [finding._replace(severity=WARNING) for finding in examined.findings]
        elif not each.is_whole or any(finding.id == "no-cuda-data" for finding in examined.findings):
            is_good = False
            findings += [
                _with_plain_cause(f, captured, facts) if f.id == "no-cuda-data" else f for f in examined.findings
            ]
    is_news = captured.status or not is_good
    distinct = {each.id: each for each in findings if each.source != LOG or (is_news and each.severity == ERROR)}
    return worst_first(distinct.values()), is_good
