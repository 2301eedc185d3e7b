"""Find the signatures in a log of any size, in bounded memory.

Regular expressions manage a few MB/s, so they see only the text around a signature's words. Most
chunks of a training log are passed over before even that: with its digits removed and its repeats
dropped, such a chunk shrinks to a few lines, in which no signature's words stand.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from nsysup.doctor import signatures
from nsysup.doctor.signatures import Match, Signature

_REACH = 600  # How far a message may extend to each side of its first word.
_MAX_CARRY = 1 << 16
# A hard wrap can split any word, so a log this short is searched whole.
_SMALL_LOG = 1 << 17
_MAX_DETAILS = 8
_LONGEST_MESSAGE = 250
_COMMONPLACE = 200  # Times in one chunk.

_LOWER = bytes(range(256)).lower()
_SEPARATORS = (b"\n", b"\r", b"]", b"|", b",", b":", b"=")
_COLOUR = re.compile(r"(?:\x1b|\^\[|\\033|\\x1b|\\u001b|#033)\[[0-9;?]*[A-Za-z]")
_PREFIXES = re.compile(
    r"""(?:[ \t]*(?:
        \[[^\]]{0,60}\](?:<std...>)?:?            # [rank3]:  [1,0]<stderr>:  [12:00:01]
      | \([\w.-]{1,40}\ pid=[^)]{1,40}\)          # (Worker pid=7)
      | [0-9][0-9/-]{4,9}[T ][0-9:.,]{5,18}Z?:?   # 2025-01-31T12:00:01.5Z
      | [0-9]{2}:[0-9]{2}:[0-9.,]{2,12}           # 12:00:01.5
      | (?:[0-9]{1,6}|[\w-]{1,30}[0-9]):(?=\ )    # srun --label, pdsh
      | [\w.-]{1,40}\ +\|(?=\ )                   # trainer-1  |
    )\ ?){0,6}""",
    re.VERBOSE,
)
_PLAIN = {ord(curly): "'" for curly in "\u2018\u2019`"} | {ord(curly): '"' for curly in "\u201c\u201d"}
_PLAIN |= dict.fromkeys((*range(1, 32), 127, 0xA0), " ") | {0: ""}


class Sighting:
    """Every match of one finding's signatures in one log."""

    def __init__(self) -> None:
        self.line = 0  # The first, and what stands there.
        self.quote = ""
        self.details: dict[tuple[str, str], None] = {}
        self.severities: set[str | None] = set()
        self.counts: Counter[str] = Counter()

    @property
    def count(self) -> int:
        """One fault often prints several messages, so this is the count of the commonest."""
        return max(self.counts.values())

    def add(self, match: Match, line: int, quote: str, *, is_new: bool) -> None:
        if not self.line or line < self.line:
            self.line, self.quote = line, quote
        self.counts[match.signature.pattern] += is_new
        self.severities.add(match.signature.severity)
        if len(self.details) < _MAX_DETAILS:
            self.details |= dict.fromkeys(match.details.items())

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.details if key == name]


def scan(chunks: Iterable[bytes]) -> dict[str, Sighting]:
    sightings: dict[str, Sighting] = {}
    for line, region, candidates in _regions(chunks):
        _search(region.decode(errors="replace"), line, candidates, sightings)
    return sightings


def _regions(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes, list[Signature]]]:
    """The stretches worth searching, which never overlap, each with its first line's number."""
    pending = filter(None, chunks)
    buffer, line = next(pending, b""), 1
    following = next(pending, None)
    if following is None and len(buffer) <= _SMALL_LOG:
        yield 1, buffer, signatures.load()
        return
    while True:
        candidates = _candidates(buffer)
        spans = _spans(buffer, candidates)
        keep_from = len(buffer) - 2 * _REACH
        if following and spans and spans[-1][1] > keep_from:
            start, end = spans.pop()  # Its message may go on in the next chunk.
            keep_from = start if end - start < _MAX_CARRY else buffer.rfind(b"\n", start, keep_from) + 1 or keep_from
            spans += [(start, keep_from)] if keep_from > start else []
        position = 0
        for start, end in spans:
            line += buffer.count(b"\n", position, start)
            position = start
            yield line, buffer[start:end], candidates
        if following is None:
            return
        keep_from = max(keep_from, position)
        line += buffer.count(b"\n", position, keep_from)
        buffer, following = buffer[keep_from:] + following, next(pending, None)


def _candidates(buffer: bytes) -> list[Signature]:
    """The signatures whose words all stand in this buffer. Words are letters only, so none is split here."""
    lowered = buffer.translate(_LOWER, b"0123456789\0")
    sample = lowered[: 1 << 14]
    separator = next((byte for byte in _SEPARATORS if sample.count(byte) * 1000 >= len(sample)), b"\n")
    pieces = lowered.split(separator)
    text = b"\n".join(set(pieces))
    firsts = {word: word in text for word in {signature.words[0] for signature in signatures.load()}}
    possible = [
        signature
        for signature in signatures.load()
        if firsts[signature.words[0]] and all(word in text for word in signature.words)
    ]
    if not possible or sum(map(lowered.count, {signature.words[0] for signature in possible})) < _COMMONPLACE:
        return possible
    # These words are on the job's everyday lines. One line of each shape tells whether any is a real message.
    shapes = dict(zip(pieces, buffer.split(separator), strict=True))
    trial: dict[str, Sighting] = {}
    _search(separator.join(shapes.values()).decode(errors="replace"), 1, possible, trial)
    return [
        signature for signature in possible if any(signature.pattern in sighting.counts for sighting in trial.values())
    ]


def _spans(buffer: bytes, candidates: list[Signature]) -> list[tuple[int, int]]:
    lowered = buffer.lower() if candidates else b""
    spans: list[tuple[int, int]] = []
    words = {signature.words[0] for signature in candidates}
    for place in sorted(occurrence.start() for word in words for occurrence in re.finditer(word, lowered)):
        start, end = max(place - _REACH, 0), min(place + _REACH, len(buffer))
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, end))
    return spans


def _search(text: str, first_line: int, candidates: list[Signature], sightings: dict[str, Sighting]) -> None:
    lines = [_plain(line) for line in text.split("\n")]
    seen: set[tuple[str, str, int, int]] = set()  # Finding, pattern, line, and stretch of that line.
    whole: set[tuple[str, int]] = set()  # What matched without joining lines mid-word.
    # Text is wrapped between words by programs, and anywhere at all by terminals.
    for joint, pieces in ((" ", [" ".join(line.split()) for line in lines]), ("", lines)):
        pieces = [piece + joint if piece else "" for piece in pieces]
        starts, joined = [0, *accumulate(map(len, pieces))], "".join(pieces)
        for match in signatures.matches(joined.encode("ascii", "replace").decode().lower(), candidates):
            index = bisect_right(starts, match.start) - 1
            # One message may match twice, but one long line may hold many messages.
            pattern_and_line = (match.signature.pattern, index)
            key = (match.id, *pattern_and_line, (match.start - starts[index]) // _LONGEST_MESSAGE)
            if joint == "" and (pattern_and_line in whole or match.end <= starts[index + 1]):
                continue
            start = max(starts[index], match.start - 60)
            end = min(starts[bisect_right(starts, match.end - 1)], match.end + 100, start + 300)
            sighting = sightings.setdefault(match.id, Sighting())
            sighting.add(match, first_line + index, joined[start:end].strip(), is_new=key not in seen)
            seen.add(key)
            whole.add(pattern_and_line)


def _plain(line: str) -> str:
    line = _COLOUR.sub("", line.removesuffix("\r"))
    prefixes = _PREFIXES.match(line)
    return line[prefixes.end() if prefixes else 0 :].translate(_PLAIN)
