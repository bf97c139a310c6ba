import json

import pytest

from tests.support.runs import responder
from tests.support.world import topic_examples


@pytest.fixture
def datasets(tmp_path):
    """Writes sets of this size under these names, and returns their folder."""

    def write(names, size):
        for index, name in enumerate(names):
            rows = (
                e.model_dump(include={"id", "question", "answer"}) for e in topic_examples(size, index * size)
            )
            (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return tmp_path

    return write


@pytest.fixture
def provider(server, monkeypatch):
    server.respond = responder("optimize")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    return server
