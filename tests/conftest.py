import os

# Before torch loads: its idle threads otherwise spin, and starve the servers that tests start.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGGRAPH_CLI_NO_ANALYTICS"] = "1"
os.environ["LANGGRAPH_NO_VERSION_CHECK"] = "true"
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"

import pytest

from tests.support.postgres import running_postgres
from tests.support.server import LoopbackServer


@pytest.fixture
def server():
    with LoopbackServer() as running:
        yield running


@pytest.fixture(scope="session")
def database():
    with running_postgres() as address:
        yield address
