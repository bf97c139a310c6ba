import subprocess
import sys

import langchain_adareason


def test_the_public_names_grow_only_on_purpose():
    assert sorted(langchain_adareason.__all__) == [
        "ActionSpace",
        "AdaReasoner",
        "AdaReasonerMiddleware",
        "AdvCoT",
        "Budget",
        "Example",
        "LocalChatModel",
        "Policy",
        "Prices",
        "Prompts",
        "aevaluate",
        "aoptimize_prompt",
        "atrain_policy",
        "create_adv_cot_graph",
        "estimate_optimization",
        "estimate_training",
        "evaluate",
        "load_examples",
        "optimize_prompt",
        "train_policy",
    ]


def test_importing_and_a_fixed_policy_load_no_heavy_library():
    code = (
        "import sys, langchain_adareason.cli; from langchain_adareason import Policy;"
        "Policy.fixed('Be brief.').choose('Why?');"
        "print(sorted({'torch', 'transformers', 'pyarrow', 'openpyxl', 'scipy.stats'} & sys.modules.keys()))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )
