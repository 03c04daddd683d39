"""Messages and progress of a job: a live display on a terminal, or plain lines in a file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.live import Live

_MIN_UPDATE_SECONDS, _MAX_UPDATE_SECONDS = 2.0, 60.0


class Display:
    """The base display, which discards its output.

    `write_message` prints `text` permanently. `show_progress` replaces the previous progress with `text`, whose first
    line must be a complete summary because some displays show only that line.
    """

    def write_message(self, text: str) -> None: ...

    def show_progress(self, text: str) -> None: ...


class LineDisplay(Display):
    """Passes plain lines to `write`. Progress lines become less frequent as the job gets longer."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._start_time = self._update_time = time.monotonic()

    def write_message(self, text: str) -> None:
        # A closed pipe or a full log must not abort the job.
        with suppress(OSError):
            self._write(text + "\n")

    def show_progress(self, text: str) -> None:
        now = time.monotonic()
        if now - self._update_time >= min(max((now - self._start_time) / 5, _MIN_UPDATE_SECONDS), _MAX_UPDATE_SECONDS):
            self._update_time = now
            self.write_message(text.partition("\n")[0])


class _TerminalDisplay(Display):
    """Redraws the progress in place on a terminal, below the messages."""

    def __init__(self, live: "Live") -> None:
        self._live = live

    def write_message(self, text: str) -> None:
        with suppress(OSError):
            self._live.console.print(text, soft_wrap=True)

    def show_progress(self, text: str) -> None:
        with suppress(OSError):
            self._live.update(text, refresh=True)


@contextmanager
def open_display(quiet: bool = False) -> Iterator[Display]:
    """Yield a display on standard error, or one that discards its output if `quiet`.

    Standard output is unsuitable: Open MPI makes it a terminal even when it is redirected to a file.
    """
    if quiet or not sys.stderr.isatty():
        yield Display() if quiet else LineDisplay(sys.stderr.write)
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)
    live.start()
    try:
        yield _TerminalDisplay(live)
    finally:
        with suppress(OSError):
            live.stop()


class TeeDisplay(Display):
    """Copies all output to the user's `display` and to `log`, which discards it until the log file is opened."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self.log = Display()

    def write_message(self, text: str) -> None:
        self._display.write_message(text)
        self.log.write_message(text)

    def show_progress(self, text: str) -> None:
        self._display.show_progress(text)
        self.log.show_progress(text)
