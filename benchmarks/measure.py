"""Timing and printing, shared by the benchmarks."""

import statistics
import subprocess
import time


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work, rounds=5):
    """The median of several rounds, after one that fills the caches."""
    work()
    return statistics.median(seconds(work) for _ in range(rounds))


def command(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, **options).stdout


def show(what, ours, peer_name, peer, *, at_least=None, at_most=None):
    """Print our seconds beside the peer's, and the ratio beside its target."""
    if at_least:
        ratio, met = f"{peer / ours:,.0f}x faster (target {at_least}x)", peer / ours >= at_least
    else:
        ratio, met = f"{ours / peer:.2f}x as long (limit {at_most}x)", ours / peer <= at_most
    print(f"{what}: {ours:.4g} s; {peer_name}: {peer:.4g} s; {ratio}{'' if met else '  MISSED'}", flush=True)
