"""The command line: one module per command, and all printing.

A command's module imports its work only when it is called, so that `--help` is instant. This one imports nothing
before it has taken over Ctrl-C.
"""

import os
import signal
import sys
import threading
from types import FrameType

_INTERRUPTED = 130
_MESSAGE = b"Interrupted. Finished predictions are kept; the same command resumes.\n"


def main() -> None:
    pressed = False

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        if _is_starting_up(frame):
            os.write(2, _MESSAGE)
            os._exit(_INTERRUPTED)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores the signal
        signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        from harness.cli.app import run_app

        run_app()
    except BaseException as error:
        # A library may have made another exception of the interrupt.
        if pressed or getattr(error, "code", None) == _INTERRUPTED:
            os.write(2, _MESSAGE)
            sys.exit(_INTERRUPTED)
        raise


def _is_starting_up(frame: FrameType | None) -> bool:
    """Whether a module is being imported, which may swallow an exception, and no other thread has work to wind up."""
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None and threading.active_count() == 1
