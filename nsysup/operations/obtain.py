"""Pass a download through a consumer, and give a verdict on its bytes."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from nsysup.catalog.releases import Candidate, Release
from nsysup.events import Events
from nsysup.fetch.download import Download
from nsysup.fetch.errors import Changed, NotFound, Unreachable
from nsysup.fetch.http import Http
from nsysup.platforms import CUPTI
from nsysup.settings import Settings
from nsysup.unpack.errors import BadArchive, CutOff, Damaged
from nsysup.urls import redacted

Result = TypeVar("Result")
_PASSES = 3
_WHOSE = {
    "nvidia": "NVIDIA's",
    "third-party": "a third party's published",
    "mirror": "the mirror's",
    "user": "the given",
}


class Checksum(NamedTuple):
    sha256: str
    by: str | None

    def __str__(self) -> str:
        return f"{_WHOSE.get(self.by or '', 'the known')} SHA-256"


class Mismatch(BadArchive):
    """The bytes are not the ones that were vouched for."""


def checksum_of(candidate: Candidate) -> Checksum | None:
    return Checksum(candidate.source.sha256, candidate.source.sha256_by) if candidate.source.sha256 else None


def obtain(
    location: str,
    checksum: Checksum | None,
    consume: Callable[[Download], Result],
    settings: Settings,
    events: Events,
    *,
    cache_dir: Path | None,
    keep: bool = True,
) -> tuple[Result, str]:
    """Give the consumer's result and the SHA-256. The consumer must be able to start afresh."""
    passes_left = _PASSES
    while True:
        passes_left -= 1
        with (
            closing(Http(settings)) as http,
            closing(Download(http, location, cache_dir, events)) as download,
        ):
            try:
                result, digest = _one_pass(download, checksum, consume)
            except (BadArchive, Changed) as error:
                download.discard()
                if isinstance(error, BadArchive):
                    error.message = f"{redacted(location)} {error.message}"
                # With no length to go by, a dropped connection looks like the end of the file.
                may_have_dropped = isinstance(error, CutOff | Mismatch) and download.size is None
                if not passes_left or not (download.reused or may_have_dropped or isinstance(error, Changed)):
                    raise
                events.note(f"Starting again: {error.message}")
                continue
            (download.keep if keep else download.discard)()
            return result, digest


def _one_pass(
    download: Download, checksum: Checksum | None, consume: Callable[[Download], Result]
) -> tuple[Result, str]:
    def verdict() -> str:
        digest = download.finish()
        if checksum and digest != checksum.sha256:
            message = f"fails its checksum: {checksum} is {checksum.sha256}, but the file's is {digest}"
            hint = "Nothing was installed. The file is damaged or was replaced; check the mirror or proxy."
            raise Mismatch(message, hint)
        return digest

    try:
        result = consume(download)
    except Damaged:
        verdict()  # A mismatch says more than the damage that it caused.
        raise
    return result, verdict()


def from_first_place(
    release: Release, candidates: list[Candidate], attempt: Callable[[Candidate], Result], settings: Settings
) -> Result:
    """Move on only when a place lacks the file. Any other failure, a mismatch above all, is final."""
    not_cached = None
    for candidate in candidates:
        try:
            return attempt(candidate)
        except NotFound:
            continue
        except Unreachable as error:
            if not settings.offline:
                raise
            not_cached = not_cached or error  # A later place may be in the cache.
    if not_cached:
        raise not_cached
    tried = "".join(f"\n  {redacted(candidate.url)}" for candidate in candidates)
    hint = "Download it in a browser, and run `nsysup install --from FILE`."
    if settings.mirror:
        hint = f"Add it to the mirror with `nsysup mirror DIR {release.spec} --arch {release.arch}`."
    if release.tool is CUPTI:
        hint += "\nOr get it from a package index with `--source pip`."
    raise NotFound(f"{release} was not found (404) at:{tried}", hint)
