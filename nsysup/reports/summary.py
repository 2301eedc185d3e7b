"""Kernels, transfers and GPU utilization, from one pass over an export."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from nsysup.reports.database import GRAPHS, KERNELS, Export

TIMELINE_SLICES = 60
_GAPS_KEPT = 3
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


class Gap(NamedTuple):
    duration_ns: int
    start_ns: int


class Gpu(NamedTuple):
    id: int
    name: str
    busy_ns: int  # The time in which at least one kernel ran.
    first_ns: int
    last_ns: int
    timeline: list[float]  # The busy fraction of each slice of the capture.
    gaps: list[Gap]  # The longest between kernels, longest first.

    @property
    def active_fraction(self) -> float:
        return self.busy_ns / max(self.last_ns - self.first_ns, 1)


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
    query = f"SELECT {_physical_gpu(db)} AS gpu, start, end, demangledName FROM {KERNELS} ORDER BY 1, 2"
    tracks, totals = _sweep(db.rows(KERNELS, query), duration)
    gpus = [track.finish(number, names.get(number) or "unknown GPU") for number, track in tracks.items()]
    return Summary(duration, _kernels(db, totals), _transfers(db), gpus, db.count(GRAPHS))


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


class _Track:
    """One GPU's busy stretches, added in order and never overlapping."""

    def __init__(self, duration: int, first: int) -> None:
        self._slice = max(duration, 1) / TIMELINE_SLICES
        self._busy_by_edge = [0.0]
        self._gaps: list[Gap] = []
        self._first = self._last = first
        self._busy = 0
        self._edge = self._slice
        self._least_gap = 0

    def add(self, start: int, end: int) -> None:
        if start - self._last > self._least_gap:
            self._gaps = heapq.nlargest(_GAPS_KEPT, [*self._gaps, Gap(start - self._last, self._last)])
            self._least_gap = self._gaps[-1].duration_ns if len(self._gaps) == _GAPS_KEPT else 0
        while end > self._edge:
            self._busy_by_edge.append(self._busy + max(self._edge - start, 0))
            count = len(self._busy_by_edge)
            self._edge = count * self._slice if count <= TIMELINE_SLICES else float("inf")
        self._busy += end - start
        self._last = end

    def finish(self, number: int, name: str) -> Gpu:
        edges = self._busy_by_edge + [self._busy] * (TIMELINE_SLICES + 1 - len(self._busy_by_edge))
        timeline = [min((after - before) / self._slice, 1) for before, after in pairwise(edges)]
        return Gpu(number, name, self._busy, self._first, self._last, timeline, self._gaps)


def _sweep(rows: Iterable[tuple[int, int, int, int]], duration: int) -> tuple[dict[int, _Track], dict[int, list[int]]]:
    """Each GPU's track, and each name's count and time. This loop runs once a kernel, so it stays plain."""
    tracks: dict[int, _Track] = {}
    totals: dict[int, list[int]] = defaultdict(lambda: [0, 0])
    for gpu, kernels in groupby(rows, itemgetter(0)):
        first = next(kernels)
        track = tracks[gpu] = _Track(duration, first[1])
        busy_from = busy_until = first[1]
        for _, start, end, name in chain([first], kernels):
            total = totals[name]
            total[0] += 1
            total[1] += end - start
            if start > busy_until:
                track.add(busy_from, busy_until)
                busy_from = busy_until = start
            if end > busy_until:
                busy_until = end
        track.add(busy_from, busy_until)
    return tracks, totals


def _kernels(db: Export, totals: dict[int, list[int]]) -> list[Kernel]:
    def name(number: int) -> str:
        return str(next(db.rows("StringIds", "SELECT value FROM StringIds WHERE id = ?", number), ("unknown",))[0])

    return added_by_name(Kernel(name(number), *total) for number, total in totals.items())


def _transfers(db: Export) -> list[Transfer]:
    query = f"SELECT copyKind, count(*), sum(bytes), sum(end - start) FROM {_COPIES} GROUP BY 1 ORDER BY 3 DESC"
    return [Transfer(_COPY_KINDS.get(kind, f"Kind {kind}"), *rest) for kind, *rest in db.rows(_COPIES, query)]
