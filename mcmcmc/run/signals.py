"""Handling of the signals that make a job save a checkpoint and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class StopRequest:
    """A flag, `is_set`, for whether a stop signal has arrived. Repeated signals are harmless: SLURM sends several."""

    def __init__(self) -> None:
        self.is_set = False
        self._is_immediate = False

    def set(self) -> None:
        self.is_set = True
        if self._is_immediate:
            self._is_immediate = False
            raise KeyboardInterrupt

    def set_immediate(self, is_immediate: bool) -> None:
        """Set whether a stop request, including a pending one, raises KeyboardInterrupt at once.

        Set `is_immediate` only while there is nothing to save.
        """
        self._is_immediate = is_immediate
        if self.is_set:
            self.set()


@contextmanager
def block_stop_signals(blocked: bool = True) -> Iterator[None]:
    """Block the stop signals within the context, or unblock them if `blocked` is false.

    A blocked signal stays pending. A child process inherits the signal mask until it unblocks them itself.
    """
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def handle_stop_signals(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` at each stop signal within the context.

    Outside the main thread this does nothing, as Python cannot set handlers there. Under `nohup`, SIGHUP stays ignored.
    """
    signal_numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda *_: callback())
        for signal_number in signal_numbers
        if (signal_number, signal.getsignal(signal_number)) != (signal.SIGHUP, signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
