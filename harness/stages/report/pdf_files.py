"""Makes a PDF file beside each chart's SVG file. For a large report, a second process does so while charts are drawn.

A thread would not help, since vl-convert holds the interpreter's lock. That process runs this file as a script, so
the file imports nothing of the harness.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import vl_convert


def write_pdf(svg: Path) -> None:
    svg.with_suffix(".pdf").write_bytes(vl_convert.svg_to_pdf(svg.read_text(encoding="utf-8")))


@contextmanager
def writing_pdfs_in_background() -> Iterator[Callable[[Path], None]]:
    """Gives a stand-in for `write_pdf`. Its files are all written when the block ends."""
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:

        def send(svg: Path) -> None:
            assert process.stdin
            with suppress(BrokenPipeError):  # the process has failed, and says why below
                process.stdin.write(f"{json.dumps(str(svg))}\n".encode())

        try:
            yield send
        except BaseException:
            process.kill()
            raise
        _, errors = process.communicate()
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        raise OSError(f"the charts could not be saved as PDF: {cause}")


if __name__ == "__main__":
    for line in sys.stdin:
        write_pdf(Path(json.loads(line)))
