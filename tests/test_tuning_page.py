"""docs/how-to/tuning.md, as it is written, with the stand-in in Ollama's place."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import httpx2
import pytest
from blind_support import command_line
from support import COMMAND, ROOT, hear_ctrl_c


def cases_in_viewer(words):
    with subprocess.Popen(
        [*COMMAND, *words, "port=0"], stdout=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as viewer:
        try:
            address = viewer.stdout.readline().split()[-1]
            return (
                httpx2.get(f"{address}cases?model=examples&sort=wrong", trust_env=False, timeout=60)
                .raise_for_status()
                .text
            )
        finally:
            viewer.send_signal(signal.SIGINT)


@pytest.mark.slow
def test_the_steps_run(server):
    page = (ROOT / "docs/how-to/tuning.md").read_text().replace("http://127.0.0.1:11434", server.url)
    for name, text in re.findall(r"as `(\w+\.yaml)`:\n\n```yaml\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    plan, tune, view, test, add = (shlex.split(line)[1:] for line in lines)

    def run(words):
        """What it printed, its report, its cohort, and the requests that it made."""
        server.calls.clear()
        printed = command_line(*words)
        cohort = json.loads(Path("runs/prompts/results.json").read_text())["cohorts"][0]
        calls = [call for call in server.calls if not call.is_check]
        return printed, Path("runs/prompts/report.html").read_text(), cohort, calls

    planned = command_line(*plan)
    assert "Nothing was sent" in planned
    assert "development events before the horizon" in planned
    assert not server.calls

    printed, report, development, calls = run(tune)
    assert "DEVELOPMENT PATIENTS ONLY" in printed
    assert "DEVELOPMENT PATIENTS ONLY" in report
    assert not re.search(r"\d test patients", printed + report)
    assert len(calls) == 3 * development["test"]
    shown = [re.findall(r"<record>(Day.*?)</record>", call.text.replace("\n", ""), re.DOTALL) for call in calls]
    with_examples = [records for records in shown if len(records) == 5]
    assert len(with_examples) == development["test"]
    assert not any(records[-1] in records[:-1] for records in with_examples)

    assert len(set(re.findall(r"cases/[0-9a-f]{20}", cases_in_viewer(view)))) >= 50

    printed, report, tested, calls = run(test)
    assert "This folder has scored 2 configurations on these test patients" in report
    assert "DEVELOPMENT" not in printed + report
    assert len(calls) == tested["test"] == tested["eligible"] - development["test"]

    printed, report, tested, calls = run(add)
    assert [call.body["model"] for call in calls] == ["qwen2.5"] * tested["test"]
    assert all(name in printed for name in ("cox", "llama", "qwen", "3 configurations"))
    assert len(list(Path("runs/prompts/history").iterdir())) == 2
