"""nsysup analyze"""

import math
from pathlib import Path

import click

from nsysup.analysis import analyze as operation
from nsysup.analysis.summary import mfu
from nsysup.cli import output
from nsysup.cli.context import json_option, start
from nsysup.doctor.facts import Facts
from nsysup.errors import UsageError
from nsysup.render import analysis as rendering
from nsysup.render import findings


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
    analyses = []
    for header in [operation.header_of(path) for path in reports]:
        try:
            analyses.append(operation.analyze(header, facts))
        except operation.CannotAnalyze as error:
            output.note(findings.render(error.findings))
            raise
    summaries = [analysis.summary for analysis in analyses]
    if as_json:
        ratio = mfu(summaries, flops, peak_tflops) if flops and peak_tflops else None
        output.as_json({"reports": [rendering.as_json(analysis) for analysis in analyses], "mfu": ratio})
        return
    shown = rendering.Sections(summary or not (kernels or transfers), kernels, transfers)
    blocks = rendering.as_blocks(analyses, shown, unicode=output.can_show_unicode())
    if flops and peak_tflops:
        blocks.append(rendering.mfu_block(summaries, flops, peak_tflops))
    output.result("\n\n".join(filter(None, blocks)))
