"""nsysup doctor"""

import sys
from collections import Counter
from pathlib import Path

import click

from nsysup.cli import findings, output
from nsysup.cli.context import Session, json_option, start
from nsysup.doctor.check_report import Examined
from nsysup.doctor.diagnose import Diagnosis, diagnose, recheck
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import ERROR, MACHINE, WARNING, Finding, worst_first
from nsysup.doctor.overview import overview
from nsysup.errors import NsysupError, UsageError
from nsysup.reports.header import SQLITE
from nsysup.versions import dotted

_WARNINGS_SHOWN = 12


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--log-only", is_flag=True, help="Check only the files, which may come from another machine.")
@click.option("--probe", is_flag=True, help="Also make a short real capture.")
@click.option("--fix", is_flag=True, help="Show a plan of repairs, and offer to carry it out.")
@click.option("--yes", "-y", is_flag=True, help="With --fix: do not ask.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@json_option
def doctor(
    files: tuple[str, ...], log_only: bool, probe: bool, fix: bool, yes: bool, strict: bool, as_json: bool
) -> int:
    """Name why profiling failed, and the command that fixes it.

    Checks this machine, and any FILE: a job's log (`-` is standard input), a report or a SQLite
    export. Changes nothing without --fix.
    """
    if log_only and (probe or fix or not files):
        raise UsageError(
            "--log-only needs a file, and goes with neither --probe nor --fix", "For standard input, write -."
        )
    session = start()
    facts = Facts(session.settings, session.stores, about_this_machine=not log_only)
    paths = [Path(file) for file in files if file != "-"]
    diagnosis = diagnose(facts, paths, sys.stdin.buffer if "-" in files else None)
    machine = {} if log_only else overview(facts)
    if probe:
        diagnosis, machine["probe"] = _with_probe(diagnosis, facts)
    if not as_json:
        _show(machine, diagnosis)
    if fix and _repair(diagnosis.findings, facts, session, yes):
        session, before = start(), facts.winner
        facts = Facts(session.settings, session.stores)
        diagnosis, machine = recheck(diagnosis, facts, has_switched=facts.winner != before), overview(facts)
        if probe:
            diagnosis, machine["probe"] = _with_probe(diagnosis, facts)
        if not as_json:
            output.result("\nAfter the repairs:\n")
            _show(machine, diagnosis._replace(reports=[]))
    if as_json:
        output.as_json(
            {
                "machine": machine,
                "reports": [report.as_json() for report in diagnosis.reports],
                "findings": [finding.as_json() for finding in diagnosis.findings],
            }
        )
    failing = (ERROR, WARNING) if strict else (ERROR,)
    return int(any(finding.severity in failing for finding in diagnosis.findings))


def _with_probe(diagnosis: Diagnosis, facts: Facts) -> tuple[Diagnosis, str]:
    from nsysup.operations.probe import probe

    output.note("Making a short capture")
    outcome, found = probe(facts, {finding.id for finding in diagnosis.findings})
    found = [finding._replace(source=MACHINE) for finding in found]
    return diagnosis._replace(findings=worst_first([*diagnosis.findings, *found])), outcome


def _show(machine: dict[str, str], diagnosis: Diagnosis) -> None:
    counts = Counter(finding.severity for finding in diagnosis.findings)
    tally = [f"{counts[each]} {each}{'s' * (counts[each] > 1)}" for each in (ERROR, WARNING) if counts[each]]
    blocks = [output.table(list(machine.items())), *map(_report_block, diagnosis.reports)]
    blocks += [findings.render(diagnosis.findings), f"Found {' and '.join(tally)}." if tally else "No problems found."]
    output.result("\n\n".join(filter(None, blocks)))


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
    return output.table(rows)


def _repair(found: list[Finding], facts: Facts, session: Session, yes: bool) -> bool:
    """Says whether anything was changed."""
    from nsysup.operations import repair

    steps = repair.plan(found, facts, session.events)
    if not steps:
        output.note("There is nothing that --fix may repair." if found else "There is nothing to repair.")
        return False
    output.note("\nPlan:\n" + "\n".join(f"  {number}. {step.description}" for number, step in enumerate(steps, 1)))
    if not yes and not sys.stdin.isatty():
        raise NsysupError("nothing was changed, since there is no terminal to ask on", "Add --yes to go ahead.")
    if not (yes or click.confirm("Go ahead?", err=True)):
        return False
    for step in steps:
        try:
            step.run()
        except NsysupError as error:  # The other steps may still help, and the last check shows what is left.
            output.error(error)
    return True
