"""The default run and --help, against importing scikit-survival's metrics."""

import itertools
import os
import sys
import tempfile
from pathlib import Path

from measure import command, median_seconds, show

HARNESS = Path(sys.executable).with_name("harness")


def main():
    peer = median_seconds(lambda: command(sys.executable, "-c", "import sksurv.metrics"))
    name = "import sksurv.metrics"
    show("harness --help", median_seconds(lambda: command(HARNESS, "--help")), name, peer, at_most=0.25)
    with tempfile.TemporaryDirectory() as folder:
        fresh = (Path(folder, str(number)) for number in itertools.count())

        def run(**variables):
            command(HARNESS, "run", "task=os_breast", f"out={next(fresh)}", env=os.environ | variables)

        show("harness run task=os_breast", median_seconds(run), name, peer, at_most=6)
        first = median_seconds(lambda: run(NUMBA_CACHE_DIR=str(next(fresh))))
        show("the same just after installing, when the kernel is compiled", first, name, peer, at_most=6)


if __name__ == "__main__":
    main()
