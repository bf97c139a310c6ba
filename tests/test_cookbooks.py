"""Every cookbook runs from top to bottom, on a scripted model, to the verdicts that its text claims."""

import os
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import cookbook_model

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "cookbooks").glob("*.ipynb"))
SCRIPTED = """
from langchain_openai import ChatOpenAI

MODEL = "openai:scripted"
model, mini = ChatOpenAI(model="scripted", temperature=0), ChatOpenAI(model="mini", temperature=0)
"""

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def verdicts_in(cells):
    printed = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", ()))
    return {each.lower() for each in re.findall(r"Improved|Cheaper|Worse|No evidence|Not measured", printed)}


def claimed_in(notebook):
    return set(re.findall(r"\*\*(improved|cheaper|worse|no evidence)\*\*", notebook.cells[-1].source))


def test_the_readme_lists_each():
    listed = re.findall(r"\]\(cookbooks/([^)]+)", (ROOT / "README.md").read_text())
    assert sorted(listed) == [path.name for path in NOTEBOOKS]


@each_notebook
def test_it_is_committed_with_its_outputs_and_ends_in_the_verdict_that_it_got(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert claimed_in(nbformat.read(path, 4)) == verdicts_in(cells) != set()
    assert not [
        output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"
    ]


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    assert all((path.parent / target).exists() for target in re.findall(r"\]\(([^)#]+)", prose))


@pytest.mark.slow
@each_notebook
def test_it_runs(path, server, tmp_path, monkeypatch):
    server.respond = cookbook_model.respond
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    for folder in ("graphs", "cookbooks/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "langgraph.json", tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(path, 4)
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    parameters.source += SCRIPTED
    NotebookClient(notebook, timeout=1200, resources={"metadata": {"path": tmp_path / "cookbooks"}}).execute()
    assert verdicts_in(notebook.cells) == claimed_in(notebook)
