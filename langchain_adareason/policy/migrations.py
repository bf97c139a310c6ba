"""The manifests of policy formats 1 and 2, brought to today's. Their weights are read as they are.

Format 1 had a `space`, and under `learned` what `train_policy` added to it. Format 2 had the sites under `tuned`.
"""

from typing import Any

from langchain_adareason.policy.layout import ANY_PROMPT


def upgraded(saved: Any) -> Any:
    """Whatever is not a manifest of an earlier format is left to be validated as it is."""
    if not isinstance(saved, dict) or saved.get("format") not in (1, 2):
        return saved
    part = saved.get("tuned") or saved["learned"] or {}
    about = {name: part[name] for name in ("embedder", "embedder_is_local") if name in part}
    manifest = {"format": 3, "about": {"model": saved["model"], **about}, "weights": part.get("weights")}
    if saved.get("tuned"):
        pools = ("pool", "corrections")
        sites = [
            site | {name: [*map(_entry, site.get(name, ()))] for name in pools} for site in part["sites"]
        ]
        return {**manifest, "sites": sites}
    examples = [
        _entry({"question": question, "shown": {"question": question, "reply": answer}})
        for question, answer in part.get("worked_examples") or ()
    ]
    chooser = {name: part.get(name) for name in ("answer_forms", "selector")}
    return {
        **manifest,
        "sites": [{"layout": {**dict(ANY_PROMPT), "rule": part.get("question_rule", {})}}],
        "chooser": {"space": saved["space"], "examples": examples, **chooser},
    }


def _entry(example: dict[str, Any]) -> dict[str, Any]:
    """What was shown stood apart, and nothing was left to be worked out."""
    shown, rest = dict(example["shown"]), {name: value for name, value in example.items() if name != "shown"}
    return (
        dict.fromkeys(("kind", "label", "values", "origin"), "")
        | {"message": shown.pop("question")}
        | shown
        | rest
    )
