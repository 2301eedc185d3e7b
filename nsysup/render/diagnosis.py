"""What doctor found, as text and as JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nsysup.doctor.check_report import Examined
from nsysup.doctor.diagnose import Diagnosis
from nsysup.doctor.finding import Finding, Severity
from nsysup.render import findings
from nsysup.render.text import table
from nsysup.traces.header import SQLITE
from nsysup.versions import dotted

_WARNINGS_SHOWN = 12


def as_json(machine: Mapping[str, str], diagnosis: Diagnosis) -> dict[str, object]:
    return {
        "machine": machine,
        "reports": [report.as_json() for report in diagnosis.reports],
        "findings": [finding.as_json() for finding in diagnosis.findings],
    }


def as_text(machine: Mapping[str, str], diagnosis: Diagnosis) -> str:
    blocks = [
        table(list(machine.items())),
        *map(_report_block, diagnosis.reports),
        findings.render(diagnosis.findings),
        _tally(diagnosis.findings),
    ]
    return "\n\n".join(filter(None, blocks))


def _tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [
        f"{counts[severity]} {severity}{'s' if counts[severity] > 1 else ''}"
        for severity in (Severity.ERROR, Severity.WARNING)
        if counts[severity]
    ]
    return f"Found {' and '.join(parts)}." if parts else "No problems found."


def _report_block(report: Examined) -> str:
    header = report.header
    rows = [("report", header.name), ("written by", report.writer), ("whole", "yes" if header.is_whole else "no")]
    if header.kind != SQLITE:
        gui = f" (a GUI elsewhere must be {dotted(header.version[:3])} or newer)" if header.version else ""
        rows.append(("opens with", (", ".join(report.opens_with) or "no nsys on this machine") + gui))
    if report.kernel_count is not None:
        rows.append(("kernels", f"{report.kernel_count:,}"))
        warnings = report.warnings
        if warnings is None:
            warnings = ["unknown: the nsys that exported it leaves them out; install a newer one to see them"]
        rows += [("nsys warned", warning[:200]) for warning in warnings[:_WARNINGS_SHOWN]]
    return table(rows)
