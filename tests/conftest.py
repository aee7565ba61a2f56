import pytest
from hypothesis import HealthCheck, settings

import harness

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def breast(tmp_path_factory):
    """The default run. Tests only read it."""
    return harness.run(task="os_breast", out=tmp_path_factory.mktemp("breast"))
