import json
import os
import subprocess
import sys

import pytest
import vl_convert

from harness.stages.report import chart_processes
from harness.stages.report.drawing import draw

CHART = {"data": {"values": [{"name": "Zoë\n<b>", "x": 1}]}, "mark": "bar", "encoding": {"y": {"field": "name"}}}


def test_a_chart_is_as_the_library_draws_it_also_after_a_faulty_chart_and_a_killed_process():
    with pytest.raises(ValueError, match="conversion failed"):
        chart_processes.to_svg('{"mark": "nothing"}')
    for process in chart_processes._idle[os.getpid()]:
        process.kill()
        process.wait()
    assert chart_processes.to_svg(json.dumps(CHART)) == vl_convert.vegalite_to_svg(CHART)


def test_the_process_ends_with_its_input():
    ended = subprocess.run([sys.executable, "-P", chart_processes.__file__], input=b"", capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (0, b"")


def test_a_chart_does_not_depend_on_those_drawn_before():
    clipped = CHART | {"mark": {"type": "bar", "clip": True}}
    first, second = (draw(clipped, "Title", "source", []) for _ in range(2))
    assert 'id="clip1"' in first
    assert "url(#clip1)" in first
    assert first == second
