"""Analyses as text and as JSON."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from nsysup.analysis.analyze import Analysis
from nsysup.analysis.summary import Kernel, Summary, Transfer, added_by_name, gpu_seconds, mfu
from nsysup.analysis.utilization import Gpu
from nsysup.render import findings
from nsysup.render.text import table
from nsysup.system.files import human_size

_TOP_KERNELS = 5
_NAME_WIDTH = 80
# How far from the median GPU one must be to be pointed out.
_OUTLIER_GAP, _OUTLIER_RATIO = 0.05, 0.2


class Sections(NamedTuple):
    summary: bool
    kernels: bool
    transfers: bool


class _GpuRow(NamedTuple):
    label: str
    summary: Summary
    gpu: Gpu


def as_json(analysis: Analysis) -> dict[str, object]:
    summary = analysis.summary
    return {
        "path": analysis.path,
        "duration_ns": summary.duration_ns,
        "kernel_count": summary.kernel_count,
        "kernels": [{"name": name, "count": calls, "total_ns": time} for name, calls, time in summary.kernels],
        "transfers": [
            {"kind": transfer.kind, "count": transfer.copies, "bytes": transfer.bytes, "total_ns": transfer.total_ns}
            for transfer in summary.transfers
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


def as_blocks(analyses: Sequence[Analysis], shown: Sections, *, unicode: bool) -> list[str]:
    """Several reports are read as the ranks of one job: a row for each GPU, and the rest added up."""
    summaries = [analysis.summary for analysis in analyses]
    kernels = added_by_name(kernel for summary in summaries for kernel in summary.kernels)
    transfers = _added_transfers(summaries)
    blocks = []
    if shown.summary:
        blocks.append("\n".join(map(_headline, analyses)))
    if shown.summary and kernels:
        gpus = _gpu_rows(analyses)
        blocks += [_utilization(gpus), _timelines(gpus, unicode=unicode)]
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
    every_finding = (finding for analysis in reversed(analyses) for finding in analysis.findings)
    distinct = {(finding.id, finding.summary): finding for finding in every_finding}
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
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds:.0f} ns"


def _headline(analysis: Analysis) -> str:
    summary = analysis.summary
    copies = sum(transfer.copies for transfer in summary.transfers)
    counts = f"{summary.kernel_count:,} kernels, {copies:,} transfers" if summary.kernels else "no kernels"
    return f"{analysis.path}: {_time(summary.duration_ns)}, {counts}"


def _gpu_rows(analyses: Sequence[Analysis]) -> list[_GpuRow]:
    rows = []
    for analysis in analyses:
        report = f"{analysis.path} " if len(analyses) > 1 else ""
        rows += [_GpuRow(f"{report}GPU {gpu.id}", analysis.summary, gpu) for gpu in analysis.summary.gpus]
    return rows


def _utilization(gpus: Sequence[_GpuRow]) -> str:
    median = statistics.median(summary.busy_fraction(gpu) for _, summary, gpu in gpus)
    rows = [["Utilization", "", "Busy", "Of the capture", "First to last kernel", ""]]
    for label, summary, gpu in gpus:
        fraction = summary.busy_fraction(gpu)
        stands_out = abs(fraction - median) > max(_OUTLIER_GAP, _OUTLIER_RATIO * median)
        mark = f"<- {'above' if fraction > median else 'below'} the median" if stands_out else ""
        rows.append([label, gpu.name, _time(gpu.busy_ns), f"{fraction:.1%}", f"{gpu.active_fraction:.1%}", mark])
    if len(gpus) > 1:
        busy = sum(gpu.busy_ns for *_, gpu in gpus)
        captured = sum(summary.duration_ns for _, summary, _ in gpus)
        active = sum(gpu.last_ns - gpu.first_ns for *_, gpu in gpus)
        rows.append(["Total", "", _time(busy), f"{busy / max(captured, 1):.1%}", f"{busy / max(active, 1):.1%}", ""])
    return table(rows, right=[2, 3, 4])


def _timelines(gpus: Sequence[_GpuRow], *, unicode: bool) -> str:
    levels = " ▁▂▃▄▅▆▇█" if unicode else " .:-=+*#@"
    rows = []
    for label, _, gpu in gpus:
        chart = "".join(levels[math.ceil(round(fraction * 8, 9))] for fraction in gpu.timeline)
        gaps = ", ".join(f"{_time(gap.duration_ns)} at {gap.start_ns / 1e9:.3f} s" for gap in gpu.gaps)
        rows += [[label, f"|{chart}|"], ["", f"longest idle gaps: {gaps or 'none'}"]]
    return table(rows)


def _added_transfers(summaries: Sequence[Summary]) -> list[Transfer]:
    totals: dict[str, Transfer] = {}
    for summary in summaries:
        for kind, copies, size, time in summary.transfers:
            old = totals.get(kind, Transfer(kind, 0, 0, 0))
            totals[kind] = Transfer(kind, old.copies + copies, old.bytes + size, old.total_ns + time)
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
    rows = [
        [transfer.kind, f"{transfer.copies:,}", human_size(transfer.bytes), _time(transfer.total_ns)]
        for transfer in transfers
    ]
    return table([["Transfer", "Count", "Bytes", "Time"], *rows], right=[1, 2, 3])
