import hashlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import polars as pl
import pytest
from blind_support import command_line, everything_in, needs_bubblewrap
from support import ROOT

import harness

PAGE = (ROOT / "docs/tutorials/blind-study.md").read_text()


@pytest.mark.slow
@needs_bubblewrap
def test_custodian_and_host_reach_the_scores_of_a_plain_run(monkeypatch, tmp_path):
    Path("examples").symlink_to(ROOT / "examples")
    printed, values = {}, {}
    for line in "".join(re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        program, *words = shlex.split(re.sub(r"\$(\w+)", lambda name: values[name[1]], line), comments=True) or [""]
        if program == "cd":
            monkeypatch.chdir(*words)
        elif program in ("cp", "mkdir"):
            subprocess.run([program, *words], check=True)
        elif program:
            printed[words[0]] = command_line(*words)
            if name := {"freeze": "DIGEST", "predict": "SEAL"}.get(words[0]):
                (values[name],) = re.findall(r"^[0-9a-f]{64}$", printed[words[0]], re.MULTILINE)
    monkeypatch.chdir(tmp_path / "runs/blind")

    plain = harness.score(out=harness.predict(out=harness.prepare("custodian/study.yaml", out="plain")))
    blind = json.loads(Path("custodian/run/results.json").read_text())
    assert blind["scores"] == plain["scores"]
    assert blind["comparisons"] == plain["comparisons"]
    assert Path("custodian/run/predictions.csv").read_bytes() == Path("plain/predictions.csv").read_bytes()
    assert "assurances" not in plain

    (protocol,) = Path("custodian/run/frozen").glob("*.json")
    assert hashlib.sha256(protocol.read_bytes()).hexdigest() == values["DIGEST"]
    assert "computed again, and agree" in printed["verify"]
    assert "only against itself" not in printed["verify"]
    said = {line["topic"]: line for line in blind["assurances"]}
    assert said["Isolation"]["enforced"]
    assert "acme, cox ran under bubblewrap" in said["Isolation"]["statement"]
    assert "same machine" in said["Separation"]["statement"]
    assert values["SEAL"] in said["Seal"]["statement"]

    assert not re.search(b"rotterdam|" + bytes(tmp_path), everything_in("host/run"), re.IGNORECASE)
    tested = pl.read_parquet("host/run/evidence/os_breast/splits.parquet").filter(role="test")
    assert (tested.height, tested["days"].count(), tested["event"].count()) == (619, 0, 0)
    assert set(pl.read_csv("kit/os_breast/all/labels.csv")["case_id"]).isdisjoint(tested["case_id"])
    assert b"acme" not in everything_in("public").lower()
    assert "System A" in Path("public/report.html").read_text()
