"""Kernels, transfers and GPU utilization, from one pass over an export."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from nsysup.analysis.utilization import Column, Gpu, Spans
from nsysup.system.background import Background
from nsysup.traces.database import GRAPHS, KERNELS, Export

_BATCH = 100_000
_COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
# By copyKind, in nsys's own words. Not every export has the table that lists them.
_COPY_KINDS = dict(
    enumerate(
        (
            *("Unknown", "Host-to-Device", "Device-to-Host", "Host-to-Array", "Array-to-Host", "Array-to-Array"),
            *("Array-to-Device", "Device-to-Array", "Device-to-Device", "Host-to-Host", "Peer-to-Peer"),
            *("Unified Host-to-Device", "Unified Device-to-Host", "Unified Device-to-Device"),
        )
    )
)


class Kernel(NamedTuple):
    name: str
    calls: int
    total_ns: int


class Transfer(NamedTuple):
    kind: str
    copies: int
    bytes: int
    total_ns: int


class Summary(NamedTuple):
    duration_ns: int
    kernels: list[Kernel]
    transfers: list[Transfer]
    gpus: list[Gpu]
    graph_launches: int  # CUDA graphs that were traced whole, whose kernels have no rows.

    @property
    def kernel_count(self) -> int:
        return sum(kernel.calls for kernel in self.kernels)

    def busy_fraction(self, gpu: Gpu) -> float:
        return gpu.busy_ns / max(self.duration_ns, 1)


def summarise(db: Export) -> Summary:
    duration = next(db.rows("ANALYSIS_DETAILS", "SELECT max(duration) FROM ANALYSIS_DETAILS"), (None,))[0]
    duration = duration or next(db.rows(KERNELS, f"SELECT max(end) FROM {KERNELS}"), (0,))[0] or 0
    names = dict(db.rows("TARGET_INFO_GPU", "SELECT id, name FROM TARGET_INFO_GPU"))
    spans: dict[int, Spans] = defaultdict(Spans)
    calls: Counter[int] = Counter()
    times: Counter[int] = Counter()
    for devices, starts, lengths, labels in _batches(db):
        for device in np.unique(devices).tolist():
            on_it = devices == device
            spans[device].add(starts[on_it], starts[on_it] + lengths[on_it])
        for label, count, time in _by_name(labels, lengths):
            calls[label] += count
            times[label] += time
    kernels = added_by_name(Kernel(_string(db, label), calls[label], times[label]) for label in calls)
    gpus = [spans[device].as_gpu(device, names.get(device) or "unknown GPU", duration) for device in sorted(spans)]
    return Summary(duration, kernels, _transfers(db), gpus, db.count(GRAPHS))


def added_by_name(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Longest first."""
    calls: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for kernel in kernels:
        calls[kernel.name] += kernel.calls
        times[kernel.name] += kernel.total_ns
    return [Kernel(name, calls[name], total) for name, total in times.most_common()]


def mfu(summaries: Sequence[Summary], flops: float, peak_tflops: float) -> float | None:
    """The model's FLOPs over what all the GPUs that ran kernels could have done in the time."""
    seconds = gpu_seconds(summaries)
    return flops / (peak_tflops * 1e12 * seconds) if seconds else None


def gpu_seconds(summaries: Sequence[Summary]) -> float:
    return sum(summary.duration_ns * len(summary.gpus) for summary in summaries) / 1e9


def _physical_gpu(db: Export) -> str:
    """As SQL. A kernel's deviceId is its process's own numbering, which CUDA_VISIBLE_DEVICES changes."""
    table = "TARGET_INFO_CUDA_DEVICE"
    moved = db.rows(table, f"SELECT DISTINCT pid, cudaId, gpuId FROM {table} WHERE cudaId != gpuId AND pid NOT NULL")
    cases = " ".join(f"WHEN {int(pid) << 8 | int(device)} THEN {int(gpu)}" for pid, device, gpu in moved)
    return f"CASE (globalPid >> 24 & 0xFFFFFF) << 8 | deviceId {cases} ELSE deviceId END" if cases else "deviceId"


def _batches(db: Export) -> Iterator[list[Column]]:
    """The kernels' GPU, start, length and name, by column. As text, since a Python object a row is far slower."""
    columns = (_physical_gpu(db), "start", "max(end - start, 0)", "demangledName")
    joined = ", ".join(f"group_concat({column})" for column in columns)
    query = f"SELECT {joined} FROM {KERNELS} WHERE rowid BETWEEN ? AND ?"
    last = next(db.rows(KERNELS, f"SELECT max(rowid) FROM {KERNELS}"), (0,))[0] or 0
    rows = (row for first in range(0, last + 1, _BATCH) for row in db.rows(KERNELS, query, first, first + _BATCH - 1))
    with closing(Background(rows, depth=2)) as ahead:  # SQLite reads on while we parse.
        yield from ([np.fromstring(text, np.int64, sep=",") for text in texts] for texts in ahead if texts[0])


def _by_name(names: Column, lengths: Column) -> Iterator[tuple[int, int, int]]:
    """Each name's count and time."""
    distinct, places, counts = np.unique(names, return_inverse=True, return_counts=True)
    times = np.zeros(len(distinct), np.int64)
    np.add.at(times, places, lengths)
    return zip(distinct.tolist(), counts.tolist(), times.tolist(), strict=True)


def _string(db: Export, number: int) -> str:
    return str(next(db.rows("StringIds", "SELECT value FROM StringIds WHERE id = ?", number), ("unknown",))[0])


def _transfers(db: Export) -> list[Transfer]:
    query = f"SELECT copyKind, count(*), sum(bytes), sum(end - start) FROM {_COPIES} GROUP BY 1 ORDER BY 3 DESC"
    return [Transfer(_COPY_KINDS.get(kind, f"Kind {kind}"), *rest) for kind, *rest in db.rows(_COPIES, query)]
