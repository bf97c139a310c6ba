"""Action spaces, and the extended space's actions one by one, on a real model. Rerun it to resume."""

from pathlib import Path
from typing import Any

import typer

from benchmarks.common import dataset_mix, points, print_row
from langchain_adareason import ActionSpace, AdaReasoner, Budget, Example, Policy, evaluate, train_policy
from langchain_adareason.models.names import load_model
from langchain_adareason.runs.evaluation import Evaluation

_SETS = ("multiarith", "svamp", "arc_challenge", "csqa", "strategyqa", "boolq")
_ANSWER_LINE = 'Finish with a line of the form "Answer: <your answer>".'


app = typer.Typer(add_completion=False)


def _set_up(datasets: Path, model: str, out: Path, calls: int) -> tuple[Any, list[Example], Any]:
    chat = load_model(model, max_tokens=200)
    training, tests = dataset_mix(datasets, _SETS, (100, 180))

    def trained(name: str, space: Any, **options: Any) -> AdaReasoner:
        run = train_policy(
            chat,
            training,
            space=space,
            budget=Budget(calls=calls),
            run_dir=out / name,
            cost_weight=0.1,
            **options,
        )
        print(f"{name}: {run.report} {run.report.choices}", flush=True)
        return AdaReasoner(model=chat, policy=run.policy)

    return chat, tests, trained


@app.command()
def actions(datasets: Path, model: str, out: Path, test: int = 120) -> None:
    """DATASETS holds the public sets as JSON Lines. MODEL is named as on the command line."""
    _, tests, trained = _set_up(datasets, model, out, calls=3)
    # One action each. A policy has to be trained to know answers' forms and examples, so each gets a few calls.
    brief = dict(ActionSpace.default().presets["brief"])
    unnamed = f"{{question}}\n\nThink briefly and reply in as few words as you can. {_ANSWER_LINE}"
    actions: dict[str, dict[str, Any]] = {
        "brief, form named": brief,
        "form not named": {**brief, "template": unnamed},
        "asking again, up to 3": {**brief, "attempts": 3},
        "vote of up to 3": {**brief, "samples": 3},
        "3 worked examples": {**brief, "worked_examples": 3},
    }
    methods = {
        name: trained(f"action-{index}", ActionSpace(presets={name: preset}, baseline=name), measure=False)
        for index, (name, preset) in enumerate(actions.items())
    }
    results = evaluate(methods, tests[:test], run_dir=out / "actions")
    _print(results)
    print("vote against asking again:", results.compare("asking again, up to 3", "vote of up to 3").gain)


@app.command()
def spaces(datasets: Path, model: str, out: Path, calls: int = 120, test: int = 96) -> None:
    """A policy on each built-in space, against the step-by-step prompt."""
    chat, tests, trained = _set_up(datasets, model, out, calls)
    step_by_step = Policy.fixed(f"Let's think step by step. {_ANSWER_LINE}", temperature=0.0)
    methods = {"step by step": AdaReasoner(model=chat, policy=step_by_step)}
    for space in ("default", "extended", "paper"):
        methods[f"{space} space"] = trained(space, space, measure=False)
        _print(evaluate(methods, tests[:test], run_dir=out / "spaces"))


def _print(results: Evaluation) -> None:
    print_row(["Method", "Accuracy", "Against the first", "Unreadable", "Tokens in", "Tokens out", "Calls"])
    for name, result in results.methods.items():
        comparison, s = results.comparisons.get(name), result.overall
        against = points(comparison.gain, "+") if comparison and comparison.gain else ""
        tokens = [f"{s.input_tokens.value:.0f}", f"{s.output_tokens.value:.0f}"]
        print_row([name, points(s.accuracy), against, f"{s.unreadable.value:.0%}", *tokens, f"{s.calls:.2f}"])


if __name__ == "__main__":
    app()
