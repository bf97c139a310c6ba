import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import surface

ROOT = Path(__file__).parents[1]


def test_the_public_surface_changes_only_on_purpose():
    assert surface.describe() == surface.SNAPSHOT.read_text(), "If the change is meant, run `make surface`."


@pytest.mark.parametrize("module", surface.MODULES)
def test_the_public_names_are_on_the_api_page(module):
    imported = importlib.import_module(module)
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert [name for name in imported.__all__ if not (name in documented and hasattr(imported, name))] == []


def test_the_manual_imports_only_public_modules():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cookbooks/*.ipynb")]
    imported = {
        found
        for page in pages
        for found in re.findall(r"from (langchain_adareason\S*) import", page.read_text())
    }
    assert imported <= set(surface.MODULES)


@pytest.mark.parametrize("folder", [".", "packaging/serving"])
def test_each_lower_bound_is_the_version_that_is_tested(folder):
    full, project = (
        tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in (".", folder)
    )
    assert project["version"].removesuffix("+serving") == full["version"]
    extras = full["optional-dependencies"]
    needed = "\n".join([*project["dependencies"], *extras["postgres"], *extras["studio"]])
    bounds = {
        f"{name}=={version}" for name, version in re.findall(r"^([\w-]+).*?>=([\d.]+)", needed, re.MULTILINE)
    }
    assert len(bounds) == len(needed.splitlines())
    assert bounds <= set((ROOT / "constraints.txt").read_text().lower().split())


def test_importing_and_a_fixed_policy_load_no_heavy_library():
    code = (
        "import sys, langchain_adareason.cli, langchain_adareason.results; from langchain_adareason import Policy;"
        "Policy.fixed('Be brief.').choose('Why?');"
        "print(sorted({'torch', 'transformers', 'pyarrow', 'openpyxl', 'scipy.stats'} & sys.modules.keys()))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )
