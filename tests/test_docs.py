"""Every `python` block of the README and the docs runs, page by page, on a simulated model."""

import re
from pathlib import Path

import pytest

from tests.support.advice_world import advice_reply
from tests.support.world import FunctionModel, topic_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    def reply(messages, kwargs, usual=advice_reply()):
        return usual(messages, kwargs) if re.search(r"Case \d+:", messages[-1].text) else "Verdict: correct"

    monkeypatch.chdir(tmp_path)
    examples = topic_examples(60)
    Path("questions.csv").write_text(
        "\n".join(["question,answer", *(f"{e.question},{e.answer}" for e in examples)])
    )
    names = {
        "model": FunctionModel(reply=reply),
        "examples": examples,
        "test_examples": topic_examples(20, 100),
    }
    for block in blocks(page):
        exec(
            compile(
                block.replace("LocalChatModel()", f"LocalChatModel(model={SMALL_MODEL!r}, max_tokens=8)"),
                page,
                "exec",
            ),
            names,
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
