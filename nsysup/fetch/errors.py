"""The ways in which a download fails, as far as callers treat them differently."""

from nsysup.errors import NsysupError

OTHER_SOURCES_HINT = (
    "To go through a package registry, add `--source conda`, or for CUPTI `--source pip`.\n"
    "`nsysup list --available --source conda` shows the releases there."
)


class NotFound(NsysupError):
    """This location does not have the file. Another may."""


class Unreachable(NsysupError):
    """The host cannot be reached at all."""


class Interrupted(NsysupError):
    """A failure that may pass: a dropped or stalled connection, or a busy server."""

    retry_after: float = 0


class Changed(NsysupError):
    """The server's file is no longer the one whose first part we have."""
