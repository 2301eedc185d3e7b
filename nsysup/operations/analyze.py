"""A report's summary, with doctor's findings about it."""

from pathlib import Path
from typing import NamedTuple

from nsysup.doctor import check_report
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding, worst_first
from nsysup.errors import NsysupError
from nsysup.reports import header
from nsysup.reports.header import Header
from nsysup.reports.summary import Summary, summarise


class Analysis(NamedTuple):
    path: Path
    summary: Summary | None  # None if it could not be opened, which the findings explain.
    findings: list[Finding]


def header_of(path: Path) -> Header:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise NsysupError(f"{path} {problem}", "Name a .nsys-rep, .qdrep, .qdstrm or SQLite export.")
    if found := header.read(path):
        return found
    raise NsysupError(f"{path} is not an nsys report, stream or SQLite export", "For a log, run `nsysup doctor`.")


def analyze(found: Header, facts: Facts) -> Analysis:
    summaries: list[Summary] = []
    examined = check_report.examine(found, facts, also=lambda db: summaries.append(summarise(db)))
    return Analysis(found.path, summaries[0] if summaries else None, worst_first(examined.findings))
