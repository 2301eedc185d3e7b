"""nsysup analyze"""

import math
from pathlib import Path

import click

from nsysup.cli import analysis_text, findings, output
from nsysup.cli.context import json_option, start
from nsysup.doctor.facts import Facts
from nsysup.errors import NsysupError, UsageError
from nsysup.operations import analyze as operation
from nsysup.reports.summary import Summary, mfu


def _positive(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("it must be a positive number, such as 3.2e15.")
    return value


@click.command()
@click.argument("reports", nargs=-1, required=True, metavar="REPORT...", type=click.Path(path_type=Path))
@click.option("--summary", is_flag=True, help="Show the summary, which is the default.")
@click.option("--kernels", is_flag=True, help="Show every kernel.")
@click.option("--transfers", is_flag=True, help="Show the table of memory copies.")
@click.option("--flops", type=float, callback=_positive, help="The model's FLOPs in the captured span, over all GPUs.")
@click.option("--peak-tflops", type=float, callback=_positive, help="One GPU's peak. With --flops, gives MFU.")
@json_option
def analyze(
    reports: tuple[Path, ...],
    summary: bool,
    kernels: bool,
    transfers: bool,
    flops: float | None,
    peak_tflops: float | None,
    as_json: bool,
) -> None:
    """Summarise reports: kernels, transfers, GPU utilization and MFU.

    REPORT is a .nsys-rep, .qdrep, .qdstrm or SQLite export. Give one for each rank to compare them.
    """
    if (flops is None) != (peak_tflops is None):
        raise UsageError("MFU needs both --flops and --peak-tflops", "A trace alone gives neither.")
    settings, stores, _ = start()
    facts = Facts(settings, stores, about_this_machine=False)
    opened: list[tuple[operation.Analysis, Summary]] = []
    for header in [operation.header_of(path) for path in reports]:
        analysis = operation.analyze(header, facts)
        if analysis.summary is None:
            output.note(findings.render(analysis.findings))
            raise NsysupError(f"cannot analyze {analysis.path}", "See the fix above.")
        opened.append((analysis, analysis.summary))
    summaries = [each for _, each in opened]
    if as_json:
        ratio = mfu(summaries, flops, peak_tflops) if flops and peak_tflops else None
        output.as_json({"reports": [_as_json(*pair) for pair in opened], "mfu": ratio})
        return
    shown = analysis_text.Sections(summary or not (kernels or transfers), kernels, transfers)
    blocks = analysis_text.render(opened, shown)
    if flops and peak_tflops:
        blocks.append(analysis_text.mfu_block(summaries, flops, peak_tflops))
    output.result("\n\n".join(filter(None, blocks)))


def _as_json(analysis: operation.Analysis, summary: Summary) -> dict[str, object]:
    return {
        "path": analysis.path,
        "duration_ns": summary.duration_ns,
        "kernel_count": summary.kernel_count,
        "kernels": [{"name": each.name, "count": each.calls, "total_ns": each.total_ns} for each in summary.kernels],
        "transfers": [
            {"kind": each.kind, "count": each.copies, "bytes": each.bytes, "total_ns": each.total_ns}
            for each in summary.transfers
        ],
        "gpus": [
            {"id": gpu.id, "name": gpu.name, "busy_ns": gpu.busy_ns, "busy_fraction": summary.busy_fraction(gpu)}
            | {"first_ns": gpu.first_ns, "last_ns": gpu.last_ns, "active_fraction": gpu.active_fraction}
            | {"idle_gaps": [gap._asdict() for gap in gpu.gaps]}
            for gpu in summary.gpus
        ],
        "graph_launches": summary.graph_launches,
        "findings": [finding.as_json() for finding in analysis.findings],
    }
