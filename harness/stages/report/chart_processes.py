"""Turns Vega-Lite into SVG in other processes, since vl-convert holds the interpreter's lock while it works.

Its JavaScript engine takes half a second to start, so a process can be started early, and is kept for later charts.
Each process runs this file as a script, so the file imports nothing of the harness.
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

_idle: defaultdict[int, list[subprocess.Popen[bytes]]] = defaultdict(list)
"""By the id of the process that started them, so that a forked copy of it starts its own."""


def start_chart_process() -> None:
    """Let one start while other work is done."""
    _idle[os.getpid()].append(_take_process())


def to_svg(spec: str) -> str:
    """`spec` is one line of JSON. Raises `ValueError` if it cannot be drawn. Each thread gets a process of its own."""
    process = _take_process()
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(f"{spec}\n".encode())
        process.stdin.flush()
        svg, error = json.loads(process.stdout.readline())
    except (BrokenPipeError, json.JSONDecodeError):
        _stop(process)
        raise OSError(f"the process that draws the charts ended with exit status {process.returncode}") from None
    except BaseException:
        _stop(process)
        raise
    _idle[os.getpid()].append(process)
    if error is not None:
        raise ValueError(error)
    return str(svg)


def _take_process() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while True:
            process = _idle[os.getpid()].pop()
            if process.poll() is None:
                return process
            _stop(process)
    # In a session of its own, it outlives a notebook's interrupt. It ends when its input does.
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-P", __file__], start_new_session=True, **pipes)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


@atexit.register
def _stop_all() -> None:
    for process in _idle.pop(os.getpid(), []):
        _stop(process)


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the engine prints is no reply

    import vl_convert

    vl_convert.vegalite_to_svg({"mark": "point"})  # starts the engine
    for line in sys.stdin:
        reply: tuple[str | None, str | None]
        try:
            reply = vl_convert.vegalite_to_svg(json.loads(line), allowed_base_urls=[]), None
        except Exception as error:
            reply = None, str(error)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
