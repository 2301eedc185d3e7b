"""One remote file as chunks in order: parallel ranges where the server allows, resumed on failure."""

import re
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import httpx

from nsysup.errors import NsysupError
from nsysup.fetch.errors import Changed, Interrupted, Unreachable
from nsysup.fetch.http import Http, cut_off
from nsysup.system.background import Background
from nsysup.system.events import Events
from nsysup.system.urls import redacted

# Their product is the most that waits in memory for its turn.
SEGMENT_SIZE = 4 << 20
CONNECTIONS = 8

CHUNK_SIZE = 1 << 20
BACKOFF_SECONDS = (0.25, 0.5, 1, 2, 4)
CONNECT_RETRIES = 1
MAX_RETRIES_IN_ALL = 100
MAX_RETRY_AFTER = 30


class Edition(NamedTuple):
    """What tells one state of a remote file from another."""

    size: int | None = None
    validator: str | None = None

    def contradicts(self, other: "Edition") -> bool:
        return any(None not in pair and pair[0] != pair[1] for pair in zip(self, other, strict=True))


class Transfer:
    def __init__(self, http: Http, url: str, events: Events, edition: Edition | None = None) -> None:
        self.edition = edition
        self._http = http
        self._url = url
        self._events = events
        self._ask_for_ranges = True
        self._has_answered = False
        self._serves_ranges = False
        self._retries = 0

    def chunks(self, start: int = 0) -> Generator[bytes, None, None]:
        with closing(self._read_with_retries(start, start + SEGMENT_SIZE)) as first:
            yield next(first, b"")
            size = self.edition.size if self.edition and self._serves_ranges else None
            starts = deque(range(start + SEGMENT_SIZE, size or 0, SEGMENT_SIZE))
            ahead: deque[tuple[int, Background[bytes]]] = deque()
            connections = CONNECTIONS

            def start_more() -> None:
                while starts and len(ahead) < max(connections - 1, 1):
                    offset = starts.popleft()
                    # Deep enough for the whole range, so that its connection never waits for its turn.
                    ahead.append(
                        (offset, Background(self._read_once(offset, offset + SEGMENT_SIZE), depth=SEGMENT_SIZE))
                    )

            try:
                start_more()
                yield from first
                while ahead:
                    position, segment = ahead.popleft()
                    end = position + SEGMENT_SIZE
                    start_more()
                    try:
                        for chunk in segment:
                            position += len(chunk)
                            yield chunk
                    except (Interrupted, Unreachable):
                        connections -= 1  # The server may limit them.
                        yield from self._read_with_retries(position, end)
            finally:
                for _, segment in ahead:
                    segment.close()

    def _read_with_retries(self, position: int, end: int) -> Generator[bytes, None, None]:
        """Read a range, retrying from where it broke. Only failures in a row lengthen the wait."""
        failures = 0
        while True:
            try:
                for chunk in self._read_once(position, end):
                    position += len(chunk)
                    failures = 0
                    yield chunk
                return
            except (Interrupted, Unreachable) as error:
                never_reached = isinstance(error, Unreachable) and self.edition is None
                allowed = CONNECT_RETRIES if never_reached else len(BACKOFF_SECONDS)
                if failures >= allowed or self._retries >= MAX_RETRIES_IN_ALL:
                    raise
                asked = error.retry_after if isinstance(error, Interrupted) else 0
                wait = max(BACKOFF_SECONDS[failures], min(asked, MAX_RETRY_AFTER))
                if not never_reached:
                    self._events.note(f"Trying again in {wait:g} s: {error}")
                time.sleep(wait)
                failures += 1
                self._retries += 1

    def _read_once(self, position: int, end: int) -> Iterator[bytes]:
        """Read a range with no retry. From a server that has never served one, read to the file's end."""
        while not self._is_done(position, end):
            headers = {"Range": f"bytes={position}-{end - 1}"} if self._ask_for_ranges else {}
            before = position
            with self._http.get(self._url, headers) as response:
                offset = self._admit(response, position)
                if offset is None:
                    continue
                for chunk in _batched(response.iter_raw()):
                    wanted = chunk[position - offset : end - offset if self._serves_ranges else None]
                    offset += len(chunk)
                    if wanted:
                        position += len(wanted)
                        yield wanted
                    if self._serves_ranges and response.status_code == 200 and position >= end:
                        return
            if response.status_code == 200 and self.edition and self.edition.size is None:
                return
            if position == before and not self._is_done(position, end):
                raise cut_off(redacted(self._url))

    def _is_done(self, position: int, end: int) -> bool:
        size = self.edition.size if self.edition else None
        return (size is not None and position >= size) or (self._serves_ranges and position >= end)

    def _admit(self, response: httpx.Response, position: int) -> int | None:
        """Check that a response is of the same file, and return its offset. None: ask again, plainly."""
        headers = response.headers
        part = re.fullmatch(r"bytes ([0-9]+)-[0-9]+/([0-9]+)", headers.get("Content-Range", ""))
        if response.status_code == 200:
            length = headers.get("Content-Length", "")
            offset, size = 0, int(length) if length.isdecimal() else None
        elif response.status_code == 206 and part and int(part[1]) <= position:
            offset, size = int(part[1]), int(part[2])
        elif "Range" in response.request.headers:
            self._ask_for_ranges = False
            return None
        else:
            message = f"{redacted(self._url)} answered {response.status_code} to a request for the whole file"
            raise NsysupError(message, "Check the server, or any proxy in between.")
        edition = Edition(size, headers.get("ETag") or headers.get("Last-Modified"))
        if self.edition and self.edition.contradicts(edition):
            message = f"{redacted(self._url)} changed on the server during the download"
            raise Changed(message, "Try again once the server has settled.")
        self.edition = edition if size is not None or self.edition is None else self.edition
        # Settled by the first answer, since the ranges that follow are planned on it.
        if not self._has_answered:
            self._has_answered, self._serves_ranges = True, response.status_code == 206
        return offset


def _batched(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join a socket's small reads, for fewer hand-overs between threads. Nothing read is lost."""
    batch: list[bytes] = []
    size, due = 0, 0.0
    try:
        for piece in pieces:
            batch.append(piece)
            size += len(piece)
            if size >= CHUNK_SIZE or time.monotonic() > due:
                yield b"".join(batch)
                batch, size, due = [], 0, time.monotonic() + 0.1
    except httpx.HTTPError:
        yield b"".join(batch)
        raise
    yield b"".join(batch)
