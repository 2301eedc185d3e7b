"""Run a program in the foreground, as if it stood in our place, and see its output go by."""

import fcntl
import os
import pty
import select
import signal
import subprocess
import termios
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from nsysup.system.debug import debug, debug_child

_BATCH = 1 << 18
_POLL_SECONDS = 0.05
_SI_KERNEL = 0x80
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Relay:
    """There is no time limit here: the program is the user's own."""

    def __init__(
        self, argv: Sequence[str], environ: Mapping[str, str], on_signal: Callable[[int], object] | None = None
    ) -> None:
        self.status = 0
        self._argv = argv
        self._environ = environ
        self._on_signal = on_signal

    def output(self) -> Iterator[bytes]:
        """Run it. Output reaches our own at once, and the caller in batches."""
        # One channel if both go to one place, so that their order holds.
        channels = {fd: _channel(fd) for fd in ((1,) if os.path.sameopenfile(1, 2) else (1, 2))}
        sinks = {reader: fd for fd, (reader, _) in channels.items()}
        ends = [writer for _, writer in channels.values()]
        debug_child(self._argv)
        # Inherited descriptors stay open, since MPI launchers hand their ranks one.
        child = subprocess.Popen(self._argv, stdout=ends[0], stderr=ends[-1], env=self._environ, close_fds=False)
        for end in ends:
            os.close(end)
        with self._signals_passed_to(child):
            batch = bytearray()
            # nsys's agent may hold the channels open, so its exit, not their end, is what stops us.
            rounds_after_exit = 64
            while sinks and rounds_after_exit:
                has_exited = child.poll() is not None
                ready = select.select(list(sinks), [], [], 0 if has_exited else _POLL_SECONDS)[0]
                rounds_after_exit = (rounds_after_exit - 1 if ready else 0) if has_exited else rounds_after_exit
                for reader in ready:
                    batch += _pass_on(reader, sinks)
                if len(batch) >= _BATCH:
                    yield bytes(batch)
                    batch.clear()
            status = child.wait()
        self.status = 128 - status if status < 0 else status
        debug("%s ended with status %s", self._argv[0], self.status)
        for reader, fd in sinks.items():
            _keep_passing_on(reader, fd)
        yield bytes(batch)

    @contextmanager
    def _signals_passed_to(self, child: "subprocess.Popen[bytes]") -> Iterator[None]:
        numbers = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        done = threading.Event()

        def forward() -> None:
            while not done.is_set():
                received = signal.sigtimedwait(numbers, _POLL_SECONDS)
                if received and self._on_signal:
                    self._on_signal(received.si_signo)
                # What is typed at a terminal reaches the program by itself.
                elif received and not (received.si_code == _SI_KERNEL and received.si_signo in _FROM_KEYBOARD):
                    with suppress(OSError):
                        child.send_signal(received.si_signo)

        # Taken by a thread and not by handlers, which are not told who sent a signal.
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        listener = threading.Thread(target=forward)
        listener.start()
        try:
            yield
        finally:
            done.set()
            listener.join()
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class _Channel(NamedTuple):
    reader: int
    writer: int


def _channel(fd: int) -> _Channel:
    """Open a pipe, or a terminal in place of a terminal, so that the program keeps its colours and progress bars."""
    if not os.isatty(fd):
        return _Channel(*os.pipe())
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8)))
    modes = termios.tcgetattr(writer)
    modes[1] &= ~termios.OPOST  # The real terminal will do that.
    termios.tcsetattr(writer, termios.TCSANOW, modes)
    return _Channel(reader, writer)


def _pass_on(reader: int, sinks: dict[int, int]) -> bytes:
    data = b""
    with suppress(OSError):  # A terminal ends with EIO. If our own reader has gone, the program must learn that.
        data = left = os.read(reader, 1 << 16)
        while left:
            select.select([], [sinks[reader]], [])
            left = left[os.write(sinks[reader], left) :]
        if data:
            return data
    os.close(reader)
    del sinks[reader]
    return data


def _keep_passing_on(reader: int, fd: int) -> None:
    """With --kill=none the program outlives nsys, and must not die of a closed pipe when we leave."""
    with suppress(OSError):
        actions = [(os.POSIX_SPAWN_DUP2, reader, 0), (os.POSIX_SPAWN_DUP2, fd, 1), (os.POSIX_SPAWN_CLOSE, 2)]
        os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=actions)
    os.close(reader)
