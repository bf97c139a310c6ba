import importlib
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import surface

ROOT = Path(__file__).parents[1]
FULL, SERVING = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "packaging/serving")
)
DECLARED = [
    Requirement(line)
    for line in FULL["dependencies"] + SERVING["dependencies"] + FULL["optional-dependencies"]["postgres"]
]


def test_the_public_surface_changes_only_on_purpose():
    assert surface.describe() == surface.SNAPSHOT.read_text(), "If the change is meant, run `make surface`."


@pytest.mark.parametrize("module", surface.MODULES)
def test_the_public_names_are_on_the_api_page(module):
    imported = importlib.import_module(module)
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert [name for name in imported.__all__ if not (name in documented and hasattr(imported, name))] == []


def test_the_manual_imports_only_public_modules():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cookbooks/*.ipynb")]
    pages.remove(ROOT / "docs" / "architecture.md")  # It is for maintainers.
    imported = {
        found
        for page in pages
        for found in re.findall(r"from (langchain_adareason\S*) import", page.read_text())
    }
    assert imported <= set(surface.MODULES)


def test_the_serving_install_has_the_version_and_the_bounds_of_the_full_one():
    assert SERVING["version"] == FULL["version"] + "+serving"
    only_serving = set(SERVING["dependencies"]) - set(FULL["dependencies"])
    assert {Requirement(line).name for line in only_serving} == {"onnxruntime", "tokenizers"}


def test_each_dependency_has_a_lower_bound_and_a_tested_version():
    lines = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    tested = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    for each in DECLARED:
        assert ">=" in str(each.specifier), each
        assert tested[canonicalize_name(each.name)] in each.specifier, each


def test_each_imported_package_is_declared():
    source = "\n".join(path.read_text() for path in ROOT.glob("langchain_adareason/**/*.py"))
    found = re.findall(r"^ *(?:import (\w+)[\w. ]*$|from (\w+)[\w.]* import )", source, re.MULTILINE)
    imported = set(map("".join, found)) - sys.stdlib_module_names - {"langchain_adareason"}
    declared = {canonicalize_name(each.name) for each in DECLARED} | {"pydantic-core"}  # pydantic pins it
    providers = packages_distributions()
    undeclared = [
        name for name in imported if declared.isdisjoint(map(canonicalize_name, [name, *providers[name]]))
    ]
    assert undeclared == []


@pytest.mark.slow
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
