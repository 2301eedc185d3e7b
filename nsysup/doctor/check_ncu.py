"""Checks of the ncu that typing `ncu` runs. A machine that has none is not at fault."""

from collections.abc import Iterator

from nsysup.doctor import remedies
from nsysup.doctor.facts import Facts
from nsysup.doctor.finding import Finding, Remedy, Severity
from nsysup.machine.driver import TIMEOUT
from nsysup.tools.ncu import NCU


def missing(facts: Facts) -> Iterator[Finding]:
    ncu = facts.ncu
    if ncu.error:
        severity = Severity.WARNING if ncu.winner else Severity.ERROR
        yield Finding("ncu-missing", severity, ncu.error.message, [], remedies.meet_selection(ncu, facts))
    elif ncu.installation and ncu.winner is None:
        summary = f"{ncu.installation} is selected, but its shim is not on PATH"
        yield Finding(
            "ncu-missing", Severity.WARNING, summary, [ncu.selection.reason], remedies.shims_first(facts, NCU)
        )


def shadowed(facts: Facts) -> Iterator[Finding]:
    ncu = facts.ncu
    if ncu.installation and ncu.winner and not ncu.runs_selected:
        summary = f"the selected {ncu.installation} is hidden behind another ncu on PATH"
        evidence = [f"Runs: {ncu.winner}", f"Hidden: {ncu.installation} ({ncu.selection.reason})"]
        yield Finding("shadowed", Severity.WARNING, summary, evidence, remedies.shims_first(facts, NCU))


def starts(facts: Facts) -> Iterator[Finding]:
    copy = facts.ncu.active
    if copy is None or copy.answer is None or copy.works:
        return
    evidence = [f"{copy.path} --version: {copy.answer.complaint}"]
    if copy.answer.status is None:
        summary = f"ncu did not answer `--version` within {TIMEOUT:g} s"
        fix = Remedy(["# Check the file system that it is on."])
        yield Finding("unresponsive", Severity.WARNING, summary, evidence, fix)
    elif facts.ncu.runs_selected and facts.ncu.installation:
        fix = remedies.reinstall(facts.ncu.installation)
        yield Finding("ncu-broken", Severity.ERROR, "the selected ncu does not start", evidence, fix)
    else:  # Many a CUDA toolkit has only the wrapper, and its users never miss ncu.
        fix = Remedy(remedies.suitable_release(NCU, facts).lines)
        yield Finding("ncu-broken", Severity.WARNING, "the ncu on PATH does not start", evidence, fix)


def suits(facts: Facts) -> Iterator[Finding]:
    copy = facts.ncu.active
    if not (copy and copy.version and copy.works):
        return
    for objection in NCU.objections(copy.version, None, facts.hardware):
        evidence = [str(copy), *dict.fromkeys(gpu.name for gpu in facts.driver.gpus)]
        yield Finding(objection.id, Severity.ERROR, objection.reason, evidence, remedies.suitable_release(NCU, facts))


CHECKS = (missing, starts, suits, shadowed)
