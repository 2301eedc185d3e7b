"""A report's summary, with doctor's findings about it."""

from pathlib import Path
from typing import NamedTuple

from nsysup.analysis.summary import Summary, summarise
from nsysup.doctor import check_report
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding, worst_first
from nsysup.errors import NsysupError
from nsysup.traces import header
from nsysup.traces.header import Header


class Analysis(NamedTuple):
    path: Path
    summary: Summary
    findings: list[Finding]


class CannotAnalyze(NsysupError):
    def __init__(self, path: Path, findings: list[Finding]) -> None:
        super().__init__(f"cannot analyze {path}", "See the fix above.")
        self.findings = findings


def header_of(path: Path) -> Header:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise NsysupError(f"{path} {problem}", "Name a .nsys-rep, .qdrep, .qdstrm or SQLite export.")
    if report := header.read(path):
        return report
    raise NsysupError(f"{path} is not an nsys report, stream or SQLite export", "For a log, run `nsysup doctor`.")


def analyze(report: Header, facts: Facts) -> Analysis:
    summaries: list[Summary] = []
    examined = check_report.examine(report, facts, also=lambda db: summaries.append(summarise(db)))
    findings = worst_first(examined.findings)
    if not summaries:
        raise CannotAnalyze(report.path, findings)
    return Analysis(report.path, summaries[0], findings)
