"""Timing and printing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from typing import NamedTuple

# Run from a small process of its own, because a child's peak memory starts at its parent's.
_WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work, rounds=5):
    """The median of several rounds, after one that fills the caches."""
    work()
    return statistics.median(seconds(work) for _ in range(rounds))


def command(*words, **options):
    try:
        return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, **options).stdout
    except subprocess.CalledProcessError as error:
        error.add_note(error.stderr[-2000:])
        raise


def usage(*words):
    """The time, CPU time and peak memory of one command."""
    started = time.perf_counter()
    figures = command(sys.executable, "-c", _WATCH, *words).split()
    return Usage(time.perf_counter() - started, *map(float, figures))


def show(what, ours, peer_name, peer, *, at_least=None, at_most=None):
    """Print our seconds beside the peer's, and the ratio beside its target."""
    if at_least:
        ratio, met = f"{peer / ours:,.1f}x faster (target {at_least}x)", peer / ours >= at_least
    else:
        ratio, met = f"{ours / peer:.2f}x as long (limit {at_most}x)", ours / peer <= at_most
    print(f"{what}: {ours:.4g} s; {peer_name}: {peer:.4g} s; {ratio}{'' if met else '  MISSED'}", flush=True)


def show_preparation(what, rounds):
    """Each round has our `Usage` and then that of polars."""
    wall, cpu, memory, peer_wall, peer_cpu, peer_memory = map(statistics.median, zip(*rounds, strict=True))
    show(what, wall, "polars", peer_wall, at_most=4)
    show("  in CPU time", cpu, "polars", peer_cpu, at_most=4)
    memory, peer_memory = (megabytes * 2**20 / 1e9 for megabytes in (memory, peer_memory))
    verdict = "" if memory < 4 else "  MISSED"
    print(f"  peak memory: {memory:.2f} GB (limit 4); polars: {peer_memory:.2f} GB{verdict}", flush=True)
