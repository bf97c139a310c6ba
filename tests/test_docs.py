"""The code blocks of the README and the docs run, page by page, on a simulated model."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from langchain_adareason import LocalChatModel, Policy
from langchain_adareason.cli import main
from tests.support import manual
from tests.support.advice_world import advice_reply
from tests.support.runs import responder
from tests.support.server import prompt_of
from tests.support.world import FunctionModel, topic_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = {"README.md", "classifying.md", "agents.md", "rag.md"}
ADDRESS = "postgresql://user@host/database"


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    """A page without its code, or a notebook's markdown."""
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_text())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def write_csv(name, examples):
    Path(name).write_text("\n".join(["question,answer", *(f"{e.question},{e.answer}" for e in examples)]))


@pytest.mark.parametrize("page", [page for page in PAGES if page.name in GUIDES], ids=lambda page: page.name)
def test_the_code_runs_as_copied_from_a_guide_and_gains(page, server, tmp_path, monkeypatch):
    def scripted(**settings):
        LocalChatModel(**settings)  # checks them, and loads nothing
        return server.openai(temperature=0)

    server.respond = manual.respond
    monkeypatch.setattr("langchain_adareason.LocalChatModel", scripted)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.chdir(tmp_path)
    manual.write_files()
    names, verdicts = {"retriever": manual.retriever}, set()
    for block in blocks(page):
        exec(compile(block, page, "exec"), names)
        verdicts |= {names["run"].report.verdict} if "run" in names else set()
    assert verdicts == {"improved"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.name not in GUIDES], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    def reply(messages, kwargs, usual=advice_reply()):
        return usual(messages, kwargs) if re.search(r"Case \d+:", messages[-1].text) else "Verdict: correct"

    monkeypatch.chdir(tmp_path)
    examples = topic_examples(60)
    write_csv("questions.csv", examples)
    names = {
        "model": FunctionModel(reply=reply),
        "mini": FunctionModel(reply=reply, model_name="mini"),
        "strong": FunctionModel(reply=reply, model_name="strong"),
        "examples": examples,
        "runs": [{"id": e.id, "question": e.text, "output": e.answer, "user_score": 1} for e in examples],
        "test_examples": topic_examples(20, 100),
    }
    for block in blocks(page):
        code = block.replace(ADDRESS, request.getfixturevalue("database")) if ADDRESS in block else block
        exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_run(page, server, tmp_path, monkeypatch):
    """`make` is only asked what it would do, and `pip` is left to .ci/check-install."""
    usual = responder("train")
    server.respond = lambda body: usual(body) if "Case " in prompt_of(body) else "delivery"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Policy.fixed("Be brief.").save("policy")
    for index, name in enumerate(("tickets", "test")):
        write_csv(f"{name}.csv", topic_examples(24, 100 * index))
    Path("my_app.py").write_text("def program(llm):\n    return llm\n")
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program in {"adareason", "make", "pip"}
        if program == "make":
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        elif program == "adareason":
            monkeypatch.setattr(sys, "argv", [program, *arguments])
            with pytest.raises(SystemExit, match=r"^0$"):
                main()


def test_the_dockerfile_opens_a_policy(tmp_path, monkeypatch):
    """No image is built: its Python runs, and what it installs exists."""
    (dockerfile,) = [block for page in PAGES for block in blocks(page, "dockerfile")]
    monkeypatch.chdir(tmp_path)
    Policy.fixed("Be brief.").save("policy")
    exec(re.search(r'RUN python -c "(.*)"', dockerfile)[1], {})
    assert (ROOT / re.search(r"pip install .*/src/(\S+)", dockerfile)[1] / "pyproject.toml").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_these_tests(page):
    languages = re.findall(r"(?m)^ *```(.*)", page.read_text())[::2]
    assert set(languages) <= {"python", "sh", "dockerfile", "json"}
    assert len(languages) == sum(len(blocks(page, each)) for each in set(languages))
    for block in blocks(page, "json"):
        json.loads(block)


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 18_000


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("cookbooks/*.ipynb"))],
    ids=lambda page: page.name,
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(linked))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_pages_that_the_source_names_exist():
    sources = "".join(path.read_text() for path in ROOT.glob("langchain_adareason/**/*.py"))
    assert [name for name in re.findall(r"docs/[\w-]+\.md", sources) if not (ROOT / name).exists()] == []
