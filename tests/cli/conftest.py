import sys
from pathlib import Path

import pytest

from langchain_adareason.cli import main
from tests.support.world import strategy_space, topic_examples


@pytest.fixture
def adareason(server, tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a folder that holds data.csv and space.json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr("warnings.showwarning", None)
    rows = [f"{example.question};{example.answer}" for example in topic_examples(60)]
    Path("data.csv").write_text("\n".join(["Question;Answer", *rows]), encoding="utf-8-sig")
    strategy_space(3).save("space.json")

    def run(*arguments, code=0, stderr=False):
        monkeypatch.setattr(sys, "argv", ["adareason", *arguments])
        with pytest.raises(SystemExit) as exited:
            main()
        output = capsys.readouterr()
        assert exited.value.code == code, output.err
        return output.err if code or stderr else output.out

    return run
