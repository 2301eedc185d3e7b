"""When a GPU was busy: the union of its kernels' spans."""

from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TIMELINE_SLICES = 60
_GAPS_KEPT = 3
_BATCH = 1 << 18

Column = NDArray[np.int64]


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


class Spans:
    """One GPU's kernels, in any order, at 16 bytes each. All the work on them is done in place."""

    def __init__(self) -> None:
        self._starts, self._ends = array("q"), array("q")

    def add(self, starts: Column, ends: Column) -> None:
        self._starts.frombytes(starts.tobytes())
        self._ends.frombytes(ends.tobytes())

    def as_gpu(self, number: int, name: str, duration: int) -> Gpu:
        starts, ends = np.frombuffer(self._starts, np.int64), np.frombuffer(self._ends, np.int64)
        # The union does not depend on which start goes with which end, so each side is sorted alone.
        starts.sort()
        ends.sort()
        # Now no span begins before the one before it has ended.
        np.maximum(starts[1:], ends[:-1], out=starts[1:])
        step = max(duration, 1) / TIMELINE_SLICES
        edges = [_busy_before(round(index * step), starts, ends) for index in range(TIMELINE_SLICES + 1)]
        timeline = np.clip(np.diff(edges) / step, 0, 1).tolist()
        first, last = int(starts[0]), int(ends[-1])
        return Gpu(number, name, _busy_before(last, starts, ends), first, last, timeline, _longest_gaps(starts, ends))


def _busy_before(time: int, starts: Column, ends: Column) -> int:
    done = int(ends.searchsorted(time, side="right"))
    under_way = max(time - int(starts[done]), 0) if done < len(starts) else 0
    # Either sum may wrap around, and their difference is right all the same.
    return int(np.subtract(ends[:done].sum(), starts[:done].sum())) + under_way


def _longest_gaps(starts: Column, ends: Column) -> list[Gap]:
    gaps = []
    for offset in range(0, len(starts) - 1, _BATCH):
        begins = ends[:-1][offset : offset + _BATCH]
        lengths = starts[1:][offset : offset + _BATCH] - begins
        longest = np.argpartition(-lengths, min(_GAPS_KEPT, len(lengths) - 1))[:_GAPS_KEPT]
        gaps += [Gap(int(lengths[index]), int(begins[index])) for index in longest if lengths[index]]
    return sorted(gaps, reverse=True)[:_GAPS_KEPT]
