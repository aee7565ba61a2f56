"""Ends a plugin's import that hangs."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("harness")

SECONDS_TO_WARN, SECONDS_TO_LOAD = 10.0, 120.0


@contextmanager
def loading(plugin: str) -> Iterator[None]:
    """It needs the alarm signal, so it does nothing on Windows, off the main thread, or if an alarm is set."""
    can_signal = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not can_signal or any(signal.getitimer(signal.ITIMER_REAL)):
        yield
        return
    started = time.monotonic()

    def ring(*_: object) -> None:
        if (waited := time.monotonic() - started) >= SECONDS_TO_LOAD:
            raise TimeoutError(f"it had not loaded after {SECONDS_TO_LOAD:g} seconds; do slow work inside a method")
        log.warning("The plugin %s is still loading after %.0f s. The limit is %g s.", plugin, waited, SECONDS_TO_LOAD)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_LOAD - waited, 1)

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_WARN)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if signal.getsignal(signal.SIGALRM) is ring:  # the plugin may have set its own
            signal.signal(signal.SIGALRM, previous)
