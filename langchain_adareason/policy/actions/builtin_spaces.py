"""The wording of the built-in action spaces."""

import re
from typing import Any

from langchain_adareason.models.structure import AnyRunnable, bare_model, configured, model_name

_ANSWER_LINE = ' End your reply with "Answer:" followed by {answer_form}.'
_STEP_BY_STEP = "Let's think step by step."
_BRIEF = "Think briefly and reply in as few words as you can."
_DIRECT = "Give the answer at once, without explanation."
_PLAIN = "Answer accurately."

_VISIBLE_APPROACHES = {
    "plain": _PLAIN,
    "direct": _DIRECT,
    "recall": "First recall the facts that bear on the question, then use them.",
    "check": "Work it out, then check the result against the question before you settle on it.",
}
_SILENT_APPROACHES = {
    "plain": _PLAIN,
    "direct": _DIRECT,
    "close_reading": "Go by exactly what is stated, and mind any negation or exception. Show no reasoning.",
    "check": "Rule out the near alternatives before you answer. Show no reasoning.",
}
_SILENT_CARE = "Think it through carefully, but do not write your reasoning out."

_STRATEGIES = {
    "sequential": "Work through the problem one step at a time, in order.",
    "structured": "Lay out an organised analysis and develop each part fully.",
    "connections": "Trace how the ideas in the problem follow from one another, and spell out each link.",
    "perspectives": "Look at the problem from several angles and weigh the competing views.",
    "creative": "Think laterally: question the obvious reading and look for a less expected one.",
    "rigorous": "Be rigorous, keeping both the fine details and the big picture in view.",
    "reflective": "State what you are assuming, question it, and repair your argument where it fails.",
    "accessible": "Explain each step so that a newcomer to the subject could follow it.",
    "self_check": "Check your work as you go, and make sure the steps agree with each other.",
    "recap": "End by recapping the main points and reconsidering whether your answer is complete.",
}
_EMPHASES = {
    "readings": "Weigh every way in which the question could be read.",
    "decompose": "Split it into smaller parts first.",
    "analogy": "Compare it with like cases that you know.",
    "review": "Go back over each step for anything that you missed.",
    "unorthodox": "Doubt the usual view, but keep your logic sound.",
    "premises": "Pin down each given fact, and use it exactly.",
    "details": "Watch for small points that are easy to skip.",
    "plain": "Use plain, simple words.",
    "audit": "Hunt for contradictions in your own work, and fix them.",
    "principles": "Test your conclusion against known rules or evidence.",
}


def default(model: AnyRunnable | None, *, answer_format: bool, visible_reasoning: bool) -> dict[str, Any]:
    """The fields of `ActionSpace.default`."""
    ending = _ANSWER_LINE if answer_format else ""
    careful = {"step_by_step": _STEP_BY_STEP} if visible_reasoning else {"careful": _SILENT_CARE}
    return {
        "template": "{question}\n\n{approach}" + ending,
        "axes": {
            "approach": _VISIBLE_APPROACHES if visible_reasoning else _SILENT_APPROACHES,
            "temperature": [0.0, 0.6],
            **_effort_axis(model),
        },
        "presets": {
            name: {"template": f"{{question}}\n\n{text}{ending}", "temperature": 0.0}
            for name, text in {**careful, "brief": _BRIEF}.items()
        },
    }


def extended(model: AnyRunnable | None, *, answer_format: bool, visible_reasoning: bool) -> dict[str, Any]:
    """The fields of `ActionSpace.extended`. A vote (`samples`) is left out: see docs/benchmarks.md."""
    careful = {"step_by_step": _STEP_BY_STEP} if visible_reasoning else {"careful": _SILENT_CARE}
    return {
        "template": "{question}\n\n{approach}" + (_ANSWER_LINE if answer_format else ""),
        "axes": {
            "approach": {"direct": _DIRECT, "brief": _BRIEF, **careful},
            "attempts": [1, 3],
            "worked_examples": [0, 3],
            "temperature": [0.0],
            **_effort_axis(model),
        },
    }


def paper() -> dict[str, Any]:
    """The fields of `ActionSpace.paper`."""
    return {
        "template": (
            "{question}\n\n{strategy} {emphasis}\nUse at most {steps} reasoning steps. "
            'Finish with a line of the form "Answer: <your answer>".'
        ),
        "axes": {
            "strategy": _STRATEGIES,
            "emphasis": _EMPHASES,
            "steps": list(range(3, 11)),
            "temperature": [tenth / 10 for tenth in range(11)],
        },
    }


def _effort_axis(model: AnyRunnable | None) -> dict[str, list[str]]:
    if model is None:
        return {}
    bare = bare_model(configured(model))
    levels = (getattr(bare, "profile", None) or {}).get("reasoning_effort_levels")
    # These OpenAI models have no profile.
    if not levels and re.match(r"(openai/)?(o3|o4|gpt-5|gpt-oss)(?!.*(chat|pro|research))", model_name(bare)):
        levels = ["low", "medium", "high"]
    offered = [level for level in ("none", "low", "medium", "high") if level in (levels or ())]
    return {"reasoning_effort": offered} if len(offered) > 1 else {}
