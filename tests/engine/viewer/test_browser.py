"""The real command, in Chromium."""

import re
import socket
import subprocess
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from blind_support import command_line
from support import COMMAND, patients, wait_until
from viewer_support import Reader, files_of, viewing


@pytest.fixture(scope="module")
def address(lab):
    before = files_of(lab.out)
    with viewing(lab.out) as address:
        yield address
    assert files_of(lab.out) == before


@pytest.fixture
def page(browser):
    """Afterwards, checks that it asked no other server and logged no error."""
    page, noise = browser.new_page(), []
    page.on("request", lambda request: urlsplit(request.url).hostname == "127.0.0.1" or noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("dialog", noise.append)
    yield page
    page.close()
    assert not noise


@pytest.mark.slow
def test_it_needs_its_token_and_its_own_host_name(lab, address):
    parts = urlsplit(address)

    def get(path, host=parts.netloc):
        connection = HTTPConnection(parts.hostname, parts.port)
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, b"p12" in response.read()

    assert parts.hostname == "127.0.0.1"
    assert len(parts.path) > 30
    assert get(f"{parts.path}cases") == get(f"{parts.path}cases", "localhost:9000") == (200, True)
    for path in ("/", "/cases", "/static/viewer.js", f"{parts.path[:-2]}/cases", "/%C3%A9/cases"):
        assert get(path) == (403, False)
    for host in ("example.org", "127.0.0.1.example.org", "sub.localhost"):
        assert get(f"{parts.path}cases", host) == (403, False)
    with socket.socket() as probe:  # a server on every address would hold this one too
        probe.bind(("127.0.0.2", parts.port))
    assert "port=0" in command_line("view", f"out={lab.out}", f"port={parts.port}", status=2)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


@pytest.mark.slow
def test_from_a_filter_through_its_cases_by_keyboard(address, page):
    page.goto(address)
    press(page, "2")
    with page.expect_navigation():
        page.get_by_label("Status").select_option("failed")
    assert page.url == f"{address}cases?status=failed&sort=patient"
    page.keyboard.press("j")
    press(page, "Enter")
    assert page.inner_text("h1") == "Patient p3"
    page.keyboard.press("p")
    press(page, "j")
    assert page.inner_text("h1") == "Patient p5"
    assert "<record>" in page.inner_text("[data-model=thinker]")
    page.reload()
    press(page, "ArrowLeft")
    press(page, "u")
    assert page.inner_text(":focus") == "p3"
    page.keyboard.press("/")
    page.keyboard.type("grade 5")
    press(page, "Enter")
    assert page.locator("#cases mark").all_inner_texts() == ["grade 5"]
    with page.expect_navigation():
        page.click("td.outcome")
    assert page.evaluate("[...CSS.highlights.get('found')].map(String)") == ["grade 5"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1400, 375])
def test_long_and_hostile_text_stays_text_and_inside_the_window(lab, address, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    case = Reader(lab.out).cases()["p1"]
    call = lab.calls.filter(model="thinker", subject_id="p1")["call"][0]
    for path in ("", "cases?q=script", "failures", f"calls/{call}", case[1:]):
        page.goto(address + path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("main script, img[src=x]").count() == 0
    assert "<script>" in page.inner_text("#record")
    # A part that is cut off would seem to run on into the next.
    is_cut = page.locator(".turn pre").evaluate_all("parts => parts.map(e => e.scrollHeight > e.clientHeight + 1)")
    assert set(is_cut) == {False}
    assert page.evaluate("async () => { const i = document.images[0]; await i.decode(); return i.naturalWidth }") == 40


@pytest.mark.slow
def test_it_follows_a_run_that_is_killed_and_resumed(server, page, tmp_path):
    from playwright.sync_api import expect

    gate = threading.Event()

    def fault(call):
        if len(server.calls) > 12:
            gate.wait()
        return "refusal" if len(server.calls) == 3 else None

    server.fault = fault
    patients().write_csv("events.csv")
    study = {"task": "os_breast", "data": "events.csv", "split": {"development": 0}, "deidentified": True, "budget": 5}
    study |= {"model": [server.model("chat"), "random"], "repetitions": 2, "retries": 0, "concurrency": 1}
    (tmp_path / "study.yaml").write_text(str(study))
    command_line("prepare", "study.yaml", "out=run")

    def shows(selector, pattern):
        expect(page.locator(selector)).to_contain_text(re.compile(pattern, re.DOTALL), timeout=90_000)

    with viewing("run") as address, subprocess.Popen([*COMMAND, "predict", "out=run"]) as run:
        try:
            page.goto(address)
            wait_until(lambda: len(server.calls) > 12)
            shows("#state", r"Running\s+12 of 160")
            shows("#progress", "12 of 160")
            shows("#failed", "1 8%")
            shows("#spend", r"\$0\.00\d+ of \$5\.00.*13 calls.*is held")
            shows("#left", r"\d:\d\d:\d\d or more.*1 model still to begin")
        finally:
            run.kill()
            run.wait()
            gate.set()
        left_behind = files_of("run")
        shows("#state", "Stopped")
        page.goto(f"{address}cases?status=failed")
        assert "refusal 1/2" in page.inner_text("#cases")
        assert "12 of 160" in Reader("run").text("/")
        assert files_of("run") == left_behind
        printed = command_line("predict", "out=run")
        assert re.search(r"llm: 80/80 done in [\d.]+ s, 1 failed, \$0\.0\d+ of \$5\.00", printed)
        shows("#state", "Not scored yet")
        shows("#stale:visible", "newer")
        page.goto("about:blank")
    assert not list(tmp_path.glob("run/journal.sqlite-*"))
