"""The methods of `adareason evaluate`: from names to chat models, paying for those that learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from langchain_adareason import baselines
from langchain_adareason.adv_cot.runnable import AdvCoT
from langchain_adareason.baselines.clustering import MOST_EPISODES
from langchain_adareason.cli.options import RunOptions
from langchain_adareason.cli.output import errors, progress
from langchain_adareason.cli.use import open_saved
from langchain_adareason.errors import UsageError
from langchain_adareason.evaluation.task import DEFAULT_BUDGET
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.journal import Journal, open_journal
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.runnable import AdaReasoner
from langchain_adareason.tasks.example import Example

PAYING = ("auto_cot", "adv_icl", "best_action")
"""Those that call the model in order to learn."""
LEARNING = ("few_shot", *PAYING)
SAMPLING = ("best_of_n", "self_consistency")
NAMES = ("bare", "cot", "think_short", *SAMPLING, "tree_of_thought", *LEARNING)

_LEARNING_SHARE = 0.5
_SPLIT = "part of DATA set aside for methods that learn, which --train-data avoids"


class _Account(BaseModel):
    """One learner's part of the budget. It shapes the learner's plan, so it stays as it first was."""

    allowance: Budget
    spend: Spend = Spend()
    finished: bool = False


def without_paying(
    name: str, model: AnyRunnable, training: Sequence[Example], options: RunOptions, samples: int
) -> AnyRunnable:
    """A method that takes no call to make."""
    if name == "bare":
        return model
    if name not in NAMES:
        if not Path(name).exists():
            raise UsageError(
                f"Unknown method {name!r}, and no such file. Give one of {', '.join(NAMES)}, or the path of a "
                "saved policy, a prompts.json or a run's folder."
            )
        saved = open_saved(Path(name))
        errors.print(f"The score of {name} holds only if it was not learned from these examples.")
        if isinstance(saved, Policy):
            return AdaReasoner(model=model, policy=saved)
        return AdvCoT(model=model, prompts=saved)
    build: Callable[..., AnyRunnable] = partial(
        getattr(baselines, name), model, answer_format=not options.program
    )
    if name == "few_shot":
        return build(training, seed=options.seed)
    return build(samples=samples) if name in SAMPLING else build()


@dataclass(frozen=True, slots=True)
class Learning:
    """Learns methods in folders of their own, out of the one budget of the run in `folder`."""

    model: AnyRunnable
    examples: Sequence[Example]
    budget: Budget
    folder: Path
    options: dict[str, Any]

    def run(
        self, names: Sequence[str], calls_each: int | None, *, is_split: bool
    ) -> tuple[dict[str, Any], dict[str, Spend], list[str]]:
        """The methods, what each learner ever run in this folder has spent, and notes on what they learned."""
        with open_journal(self.folder) as journal:
            journal.claim({"optimiser": "evaluate", _SPLIT: "a third" if is_split else "none"})
            evaluating, ledger = Gate(None, journal.section("calls")).spend, journal.section("learning")
            methods, notes = {}, []
            for name in names:
                accounts, share = _accounts(ledger), self.share(name, len(names), calls_each)
                account = accounts.pop(name, None) or _Account(allowance=share)
                if not account.finished:
                    self._check_room(name, account, sum((a.spend for a in accounts.values()), evaluating))
                methods[name] = self._learn(name, account, ledger)
                notes.append(f"{name}: {methods[name].summary}.")
                if account.allowance.calls != share.calls:
                    notes.append(
                        f"{name} keeps the {account.allowance.calls} calls that it began with. To learn it "
                        f"with {share.calls}, give another --out."
                    )
            return methods, {name: account.spend for name, account in _accounts(ledger).items()}, notes

    def share(self, name: str, learners: int, calls: int | None) -> Budget:
        """The allowance of one among so many learners."""
        share = self.budget.part(_LEARNING_SHARE / learners)
        if not all(share.caps.values()):
            raise UsageError("The budget is too small to learn any method. Raise its cap.")
        most = self.most_calls(name, calls)
        return share.model_copy(update={"calls": most if calls else min(share.calls or most, most)})

    def most_calls(self, name: str, calls: int | None) -> int:
        """What a learner may take under any cap. A program may call its model several times an episode."""
        most = calls or DEFAULT_BUDGET.calls or 0
        is_bounded = name == "auto_cot" and self.options["program"] is None
        return min(most, MOST_EPISODES, len(self.examples)) if is_bounded else most

    def _check_room(self, name: str, account: _Account, others: Spend) -> None:
        for unit, cap in self.budget.caps.items():
            needed = getattr(others, unit) + account.allowance.caps.get(unit, float("inf"))
            if needed > cap:
                remedy = (
                    f"Raise --max-{unit} to {needed:g} or more"
                    if unit in account.allowance.caps
                    else (f"It began without --max-{unit}: leave that out")
                )
                raise UsageError(f"The budget has too little left to learn {name}. {remedy}.")

    def _learn(self, name: str, account: _Account, ledger: Journal) -> baselines.Baseline:
        options = {key: value for key, value in self.options.items() if (name, key) != ("auto_cot", "reward")}
        allowance = account.allowance.model_copy(update={"retries": self.budget.retry_cap})
        with progress(f"learning {name}", allowance.calls) as show:

            def on_progress(spend: Spend) -> None:
                # Kept as it goes, so that it counts even if this learner is stopped and then left out.
                ledger.put(name, _Account(allowance=allowance, spend=spend))
                show(spend)

            method: baselines.Baseline = getattr(baselines, name)(
                self.model,
                self.examples,
                budget=allowance,
                run_dir=self.folder / name,
                on_progress=on_progress,
                **options,
            )
        ledger.put(name, _Account(allowance=allowance, spend=method.spend, finished=True))
        return method


def _accounts(ledger: Journal) -> dict[str, _Account]:
    return {name: _Account(**record) for name, record in ledger.records().items()}
