import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PUBLIC = {
    "": """ActionSpace AdaReasoner AdaReasonerMiddleware AdvCoT Budget Example Grade LocalChatModel Policy Prices
        Prompts Reinforce aevaluate aoptimize_prompt atrain_policy atune create_adv_cot_graph create_tuning_graph
        estimate_optimization estimate_training estimate_tuning evaluate load_examples optimize_prompt train_policy
        tune""",
    ".baselines": """Baseline aadv_icl aauto_cot abest_action adv_icl auto_cot best_action best_of_n cot few_shot
        self_consistency think_short tree_of_thought""",
    ".errors": """AdaReasonError BudgetExceededError CallFailedError RewardError RunInterrupted RunStoppedError
        UsageError""",
    ".providers": "Translation register_provider",
    ".results": """Comparison Estimate Evaluation PolicyReport PolicyRun PromptReport PromptRun Spend TuningReport
        compare_across_datasets""",
    ".rewards": "EntailmentReward Grade JudgeReward PreferenceReward Reward RuleReward",
}


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names_grow_only_on_purpose_and_are_on_the_api_page(module):
    imported = importlib.import_module(f"langchain_adareason{module}")
    assert sorted(imported.__all__) == PUBLIC[module].split()
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert [name for name in imported.__all__ if not (name in documented and hasattr(imported, name))] == []


def test_the_manual_imports_only_public_modules():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cookbooks/*.ipynb")]
    imported = {
        found
        for page in pages
        for found in re.findall(r"from langchain_adareason(\S*) import", page.read_text())
    }
    assert imported <= PUBLIC.keys()


def test_the_old_import_paths_give_the_same_modules():
    code = (
        "import sys; from langchain_adareason.evaluation import results; from langchain_adareason.policy import space;"
        "import langchain_adareason.evaluation.verdict as old, langchain_adareason.runs.verdict as new;"
        "from langchain_adareason.policy.runnable import AdaReasoner; import langchain_adareason as package;"
        "assert (old, AdaReasoner, space.ActionSpace) == (new, package.AdaReasoner, package.ActionSpace);"
        "assert results.Evaluation.__module__ == 'langchain_adareason.runs.evaluation';"
        "assert not any('adareason' in type(finder).__module__ for finder in sys.meta_path)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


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
