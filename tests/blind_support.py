"""What the tests of outside commands and blind studies share."""

import logging
import os
import re
import sqlite3
import sys
from contextlib import closing
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest
from support import plugin, study

import harness
from harness.cli import main
from harness.process.sandbox import why_unavailable

OPEN = {"waive_isolation": True}
needs_bubblewrap = pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))


def command_line(*words, status=0):
    """What the command prints. It runs in this process, which saves the second that starting one takes."""
    printed = StringIO()
    printed.reconfigure = lambda **_: None
    with (
        patch.multiple(sys, argv=["harness", *words], stdout=printed, stderr=printed),
        patch.multiple(logging.getLogger("harness"), handlers=[], propagate=True),  # importing the terminal sets them
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert ended.value.code == status, printed.getvalue()
    return printed.getvalue()


def subclass(body):
    """A plugin file that registers a `harness.Command` as `mine`."""
    path = plugin(body)
    path.write_text(path.read_text().replace("harness.Predictor", "harness.Command"))
    return path


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    status = Path("/proc", str(pid), "stat")
    return not (status.exists() and status.read_text().rpartition(")")[2].split()[0] == "Z")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def everything_in(folder):
    """Every name and every byte, but for a PDF's compressed streams, which spell a short word now and then."""

    def content(path):
        return (
            re.sub(rb"(?s)stream.*?endstream", b"", path.read_bytes()) if path.suffix == ".pdf" else path.read_bytes()
        )

    return b"\n".join(bytes(p.relative_to(folder)) + content(p) for p in sorted(Path(folder).rglob("*")) if p.is_file())


def frozen_study(**settings):
    """Freeze a small study that needs no bubblewrap, and return its settings."""
    settings = study(**{"model": "random", "split": {"development": 0.3}, "blind": OPEN} | settings)
    harness.freeze(**settings)
    return settings


def said(results, topic):
    return " ".join(line["statement"] for line in results["assurances"] if line["topic"] == topic)
