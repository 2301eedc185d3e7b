"""Findings as text, for every command that has some."""

from collections.abc import Iterable

from nsysup.cli.output import styled
from nsysup.doctor.finding import ERROR, INFO, WARNING, Finding

_LABELS = {ERROR: ("error", "red"), WARNING: ("warning", "yellow"), INFO: ("note", "cyan")}


def render(findings: Iterable[Finding]) -> str:
    blocks = []
    for finding in findings:
        label, colour = _LABELS[finding.severity]
        lines = [f"{styled(f'{label} [{finding.id}]', fg=colour, bold=True)} {finding.summary}"]
        lines += [f"  - {line}" for line in finding.evidence]
        lines += ["  Fix:", *(f"    {line}" for line in finding.remedy.lines)] if finding.remedy.lines else []
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
