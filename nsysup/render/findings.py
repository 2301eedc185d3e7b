"""Findings as text, for every command that has some."""

from collections.abc import Iterable

from nsysup.doctor.finding import Finding, Severity
from nsysup.render.text import styled

_LABELS = {Severity.ERROR: ("error", "red"), Severity.WARNING: ("warning", "yellow"), Severity.INFO: ("note", "cyan")}


def render(findings: Iterable[Finding]) -> str:
    blocks = []
    fixes: dict[tuple[str, ...], Finding] = {}
    for finding in findings:
        label, colour = _LABELS[finding.severity]
        lines = [f"{styled(f'{label} [{finding.id}]', fg=colour, bold=True)} {finding.summary}"]
        lines += [f"  - {line}" for line in finding.evidence]
        if fix := tuple(finding.remedy.lines):
            first = fixes.setdefault(fix, finding)
            lines += ["  Fix:", *(f"    {line}" for line in fix)] if first is finding else [f"  Fix: as for {first.id}"]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
