"""Summaries as text."""

import math
import statistics
import sys
from collections.abc import Sequence
from typing import NamedTuple

from nsysup.cli import findings
from nsysup.cli.output import table
from nsysup.files import human_size
from nsysup.operations.analyze import Analysis
from nsysup.reports.summary import Kernel, Summary, Transfer, added_by_name, gpu_seconds, mfu
from nsysup.reports.utilization import Gpu

_TOP_KERNELS = 5
_NAME_WIDTH = 80
# How far from the median GPU one must be to be pointed out.
_OUTLIER_GAP, _OUTLIER_RATIO = 0.05, 0.2


class Sections(NamedTuple):
    summary: bool
    kernels: bool
    transfers: bool


def render(opened: Sequence[tuple[Analysis, Summary]], shown: Sections) -> list[str]:
    """Several reports are read as the ranks of one job: a row for each GPU, and the rest added up."""
    summaries = [summary for _, summary in opened]
    kernels = added_by_name(kernel for summary in summaries for kernel in summary.kernels)
    transfers = _added_transfers(summaries)
    blocks = []
    if shown.summary:
        blocks.append("\n".join(_headline(*pair) for pair in opened))
    if shown.summary and kernels:
        blocks += [_utilization(opened), _timelines(opened)]
    if kernels and (shown.summary or shown.kernels):
        blocks.append(_kernel_table(kernels, is_whole=shown.kernels))
    if transfers and (shown.summary or shown.transfers):
        blocks.append(_transfer_table(transfers))
    elif shown.transfers:
        blocks.append("No memory was copied.")
    if launches := sum(summary.graph_launches for summary in summaries):
        blocks.append(
            f"{launches:,} CUDA graph launches were traced whole, so their kernels are not counted above.\n"
            "To count them, capture with --cuda-graph-trace=node."
        )
    distinct = {(each.id, each.summary): each for analysis, _ in reversed(opened) for each in analysis.findings}
    return [*blocks, findings.render(distinct.values())]


def mfu_block(summaries: Sequence[Summary], flops: float, peak_tflops: float) -> str:
    ratio = mfu(summaries, flops, peak_tflops)
    if ratio is None:
        return "There is no MFU, since no GPU ran a kernel."
    lines = [
        "MFU = model FLOPs / (one GPU's peak FLOP/s x captured seconds, summed over the GPUs)",
        f"    = {flops:g} / ({peak_tflops:g}e12 x {gpu_seconds(summaries):.4g}) = {ratio:.1%}",
        "A trace alone cannot give MFU: it holds no FLOP counts, so this is as good as the two numbers you gave.",
    ]
    return "\n".join(lines + (["It is over 100%, so one of them is wrong."] if ratio > 1 else []))


def _time(nanoseconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1e9), ("ms", 1e6), ("us", 1e3)) if nanoseconds >= s), ("ns", 1))
    return f"{nanoseconds / size:.{0 if size == 1 else 2}f} {unit}"


def _headline(analysis: Analysis, summary: Summary) -> str:
    copies = sum(each.copies for each in summary.transfers)
    counts = f"{summary.kernel_count:,} kernels, {copies:,} transfers" if summary.kernels else "no kernels"
    return f"{analysis.path}: {_time(summary.duration_ns)}, {counts}"


def _labelled(opened: Sequence[tuple[Analysis, Summary]]) -> list[tuple[str, Summary, Gpu]]:
    return [
        (f"{f'{analysis.path} ' if opened[1:] else ''}GPU {gpu.id}", summary, gpu)
        for analysis, summary in opened
        for gpu in summary.gpus
    ]


def _utilization(opened: Sequence[tuple[Analysis, Summary]]) -> str:
    gpus = _labelled(opened)
    median = statistics.median(summary.busy_fraction(gpu) for _, summary, gpu in gpus)
    rows = [["Utilization", "", "Busy", "Of the capture", "First to last kernel", ""]]
    for label, summary, gpu in gpus:
        fraction = summary.busy_fraction(gpu)
        stands_out = abs(fraction - median) > max(_OUTLIER_GAP, _OUTLIER_RATIO * median)
        mark = f"<- {'above' if fraction > median else 'below'} the median" if stands_out else ""
        rows.append([label, gpu.name, _time(gpu.busy_ns), f"{fraction:.1%}", f"{gpu.active_fraction:.1%}", mark])
    if gpus[1:]:
        busy = sum(gpu.busy_ns for *_, gpu in gpus)
        captured = sum(summary.duration_ns for _, summary, _ in gpus)
        active = sum(gpu.last_ns - gpu.first_ns for *_, gpu in gpus)
        rows.append(["Total", "", _time(busy), f"{busy / max(captured, 1):.1%}", f"{busy / max(active, 1):.1%}", ""])
    return table(rows, right=[2, 3, 4])


def _timelines(opened: Sequence[tuple[Analysis, Summary]]) -> str:
    levels = " ▁▂▃▄▅▆▇█" if "utf" in sys.stdout.encoding.lower() else " .:-=+*#@"
    rows = []
    for label, _, gpu in _labelled(opened):
        chart = "".join(levels[math.ceil(round(fraction * 8, 9))] for fraction in gpu.timeline)
        gaps = ", ".join(f"{_time(gap.duration_ns)} at {gap.start_ns / 1e9:.3f} s" for gap in gpu.gaps)
        rows += [[label, f"|{chart}|"], ["", f"longest idle gaps: {gaps or 'none'}"]]
    return table(rows)


def _added_transfers(summaries: Sequence[Summary]) -> list[Transfer]:
    totals: dict[str, Transfer] = {}
    for each in (transfer for summary in summaries for transfer in summary.transfers):
        old = totals.get(each.kind, Transfer(each.kind, 0, 0, 0))
        totals[each.kind] = Transfer(
            each.kind, old.copies + each.copies, old.bytes + each.bytes, old.total_ns + each.total_ns
        )
    return list(totals.values())


def _kernel_table(kernels: list[Kernel], *, is_whole: bool) -> str:
    total = max(sum(kernel.total_ns for kernel in kernels), 1)
    rows = [["Share", "Time", "Count", "Mean", "Kernel"]]
    for name, calls, time in kernels if is_whole else kernels[:_TOP_KERNELS]:
        shown = name if is_whole or len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 3]}..."
        rows.append([f"{time / total:.1%}", _time(time), f"{calls:,}", _time(time / calls), shown])
    if more := len(kernels) + 1 - len(rows):
        rows.append(["", "", "", "", f"and {more:,} more; --kernels lists them"])
    return table(rows, right=[0, 1, 2, 3])


def _transfer_table(transfers: list[Transfer]) -> str:
    rows = [[each.kind, f"{each.copies:,}", human_size(each.bytes), _time(each.total_ns)] for each in transfers]
    return table([["Transfer", "Count", "Bytes", "Time"], *rows], right=[1, 2, 3])
