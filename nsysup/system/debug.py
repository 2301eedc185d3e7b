"""The trace that `-v` shows: each decision, request and child process."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import TracebackType

LOGGER = "nsysup"
DEBUG_VARIABLE = "NSYSUP_DEBUG"


def debug(message: str, *values: object, depth: int = 1) -> None:
    """Log a line in `%s` style, as from the function `depth` calls up."""
    # Importing logging takes a tenth of an everyday command's time, and with no import there is no handler.
    if logging := sys.modules.get("logging"):
        logging.getLogger(LOGGER).debug(message, *values, stacklevel=depth + 1)


def debug_child(argv: Iterable[object]) -> None:
    """Log a command line. Its environment is never logged, since that holds secrets."""
    debug("running %s", shlex.join(map(str, argv)), depth=2)


class ignoring(suppress):  # Named like the function that it extends.
    """`contextlib.suppress`, but the trace shows what was passed over."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        is_ignored = super().__exit__(kind, error, traceback)
        if is_ignored:
            debug("going on after %s: %s", type(error).__name__, error, depth=2)
        return is_ignored
