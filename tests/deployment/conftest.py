import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
pytest.register_assert_rewrite("installation", "jobs", "program")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_sessionfinish(session):
    """Tells CTest when nothing could run. KNN_REQUIRE_CLUSTER=1 makes any skip a failure."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if session.exitstatus != pytest.ExitCode.OK or "skipped" not in outcomes:
        return
    if os.environ.get("KNN_REQUIRE_CLUSTER") == "1":
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    elif "passed" not in outcomes:
        session.exitstatus = 77
