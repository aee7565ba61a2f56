import gc
import logging
import os
import shutil

import pytest
from batch_support import QUICK
from hypothesis import HealthCheck, settings
from stand_in import KEY, StandIn
from stand_in_batches import BatchStandIn
from threadpoolctl import threadpool_limits

import harness

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Each core has a test of its own, so a library's further threads would only spin.
os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))
threadpool_limits(1)

# Importing the terminal does this. Done here, `caplog` has each record once, whichever test imports it first.
logging.getLogger("harness").propagate = False


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a timeout."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    """Spares the cycle collector the libraries that the test modules have imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def breast(tmp_path_factory):
    """The default run. Tests only read it."""
    return harness.run(task="os_breast", out=tmp_path_factory.mktemp("breast"))


@pytest.fixture
def server(monkeypatch):
    """A stand-in for every provider. No real key, address or proxy is left in the environment."""
    for name in list(os.environ):
        if name.startswith(("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI", "AZURE", "AWS")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "CHAT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def batches(server, monkeypatch):
    """A stand-in with batch APIs, and hardly any pauses."""
    for name, value in QUICK.items():
        monkeypatch.setattr(name, value)
    with BatchStandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("harness.stages.predict.retries.FIRST_PAUSE_SECONDS", 0.0005)


@pytest.fixture(params=["openai", "anthropic", "google", "chat"])
def provider(request):
    return request.param
