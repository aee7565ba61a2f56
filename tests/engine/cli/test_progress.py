import io

import pytest
from rich.console import Console

from harness.cli.output import console
from harness.progress import Tally


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_failures_spend_and_the_time_left_at_this_runs_pace(is_terminal, monkeypatch):
    now, printed = [0.0], io.StringIO()
    monkeypatch.setattr(console, "err", Console(file=printed, force_terminal=is_terminal, width=80, color_system=None))
    monkeypatch.setattr(console, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    tally = Tally(done_before=400, spend=lambda: (1.84, 10))
    with console.ProgressBars().step("os_breast, llm", 1000, tally) as advance:
        now[0], tally.failed = 62, 3
        advance(100)
    assert "500/1,000, 3 failed, $1.84 of $10.00, 0:05:10 left" in printed.getvalue()
    assert "done in 62.0 s, 3 failed, $1.84 of $10.00" in printed.getvalue()
