"""Where the `nsysup` command starts. It saves two costs of Python's own, each a tenth of an everyday command's time."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def start() -> None:
    status = 1  # Python's own, should an exception get through.

    @atexit.register  # Before any other handler, and so run after them all.
    def exit_without_taking_modules_apart() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, AttributeError):  # The reader has gone, or the stream was never open.
                stream.flush()
        os._exit(status)

    # Importing makes no garbage to look for. cli/main.py switches the collector on once the command is loaded.
    gc.disable()
    from nsysup.cli.main import run

    try:
        status = run()
    except SystemExit as request:  # click's way out of a broken pipe.
        status = request.code if isinstance(request.code, int) else 1
    except KeyboardInterrupt:
        status = 130


if __name__ == "__main__":
    start()
