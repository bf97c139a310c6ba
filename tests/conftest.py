import os

# Before torch loads: its idle threads otherwise spin, and starve the servers that tests start.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGGRAPH_CLI_NO_ANALYTICS"] = "1"
os.environ["LANGGRAPH_NO_VERSION_CHECK"] = "true"
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"

import pytest

from tests.support.postgres import running_postgres
from tests.support.server import LoopbackServer

# Tests may connect to loopback alone (see pyproject.toml). These load a model from the Hugging Face hub.
DOWNLOADING = (
    "tests/models/test_local",
    "tests/models/test_providers.py::test_a_local_hugging_face_pipeline",
    "tests/policy/test_policy.py::test_the_default_embedder_is_real",
    "tests/test_serving_install.py",
    "tests/test_docs.py::test_the_code_runs",
    "tests/test_docs.py::test_the_commands_run",
    "tests/cli/test_commands.py",
    "tests/benchmarks/test_race.py::test_the_local_model_is_served",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(DOWNLOADING):
            item.add_marker(pytest.mark.enable_socket)


@pytest.fixture
def server():
    with LoopbackServer() as running:
        yield running


@pytest.fixture(scope="session")
def database():
    with running_postgres() as address:
        yield address
