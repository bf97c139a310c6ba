"""The arms that a run may try, and the tuned program that follows some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from langchain_adareason.models.introspect import not_applied
from langchain_adareason.models.structure import AnyRunnable, priced_model
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.router import Router
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.route import AnswerReader, Arm, Route, Stage
from langchain_adareason.runs.estimate import typical_call
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.rewards.fields import reference_object
from langchain_adareason.tuning.routes.cascades import Cascade
from langchain_adareason.tuning.routes.choice import Choice
from langchain_adareason.tuning.routes.report import PriceSource
from langchain_adareason.tuning.setup import TuningSetup

ENOUGH_QUESTIONS, MOST_QUESTIONS = 80, 2000
"""Candidates are dropped until the budget can put the first number to each of the rest."""


class Option(NamedTuple):
    """An arm, for all of a program's sites or for one."""

    arm: Arm = Arm(is_plain=True)
    site: int | None = None

    def but(self, **changes: object) -> "Option":
        return self._replace(arm=self.arm.model_copy(update=changes))


OWN = Option()
"""The user's call, untouched."""


def model_of(setup: TuningSetup, arm: Arm) -> AnyRunnable:
    """The chat model that an arm calls."""
    return setup.routes.models[arm.model] if arm.model else setup.model


def price_source(setup: TuningSetup, name: str) -> PriceSource:
    """Of the model with this name in `models`, or of the user's own."""
    arm, budget = Arm(model=name), setup.task.budget
    model = model_of(setup, arm)
    if budget.prices_of(arm.role, priced_model(model)):
        return "budget"
    return "listed" if typical_call(model, 1, budget, arm.role).listed_calls else "unknown"


def plain_candidates(setup: TuningSetup) -> list[Option]:
    """Each model as it is, and with its thinking switched in each way that it is not known to refuse."""
    found = [OWN.but(model=name) for name in ("", *sorted(setup.routes.models))]
    switched = [
        each.but(thinking=on) for on in (False, True) for each in found if "reasoning" in setup.change
    ]
    return found + [
        each
        for each in switched
        if not not_applied(model_of(setup, each.arm), {"thinking": each.arm.thinking})
        # More thinking cannot make the user's own model cheaper.
        and not (setup.routes.max_loss is not None and each == OWN.but(thinking=True))
    ]


def reading_of(task: Task, *, is_labelled: bool) -> AnswerReader:
    """From the references, where they all have one form."""
    examples = task.training if is_labelled else []
    forms = {form for form in infer_forms(examples) if form.kind not in {"choice", "object"}}
    fields = sorted({name for each in examples for name in reference_object(each) or ()})
    field = getattr(task.reward, "field", None)
    return AnswerReader(
        form=forms.pop() if len(forms) == 1 else None, fields=(field,) if field else tuple(fields)
    )


@dataclass(frozen=True, slots=True)
class Builder:
    """Puts routes into a tuned program."""

    edited: Policy
    """What an arm that is not plain is sent."""
    reading: AnswerReader

    def alone(self, candidate: Option) -> Policy:
        return self.following(Choice((Cascade(),)), [candidate])

    def following(self, choice: Choice, columns: Sequence[Option]) -> Policy:
        """`columns` are the candidates that the choice's arms stand for."""
        used = [columns[arm] for arm in choice.arms]
        is_edited, only = not all(each.arm.is_plain for each in used), used[0].site
        arms = [each.arm if is_edited else each.but(is_plain=False).arm for each in columns]
        routes = tuple(
            Route(
                stages=tuple(
                    Stage(arms=tuple(arms[arm] for arm in test), probability=p) for test, p in tests
                ),
                last=arms[last],
                reading=self.reading,
            )
            for tests, last in choice.cascades
        )
        router = Router(routes, choice.weights)
        sites = (
            replace(site if is_edited else SitePolicy(site.layout), router=router)
            if only in {None, index}
            else SitePolicy(site.layout)
            for index, site in enumerate(self.edited.sites)
        )
        return self.edited.but(sites)

    def name(self, choice: Choice, columns: Sequence[Option]) -> str:
        """In words."""
        sites = self.following(choice, columns).sites
        site, router = next((each, each.router) for each in sites if each.router)
        where = "" if all(each.router for each in sites) else f" at {site.layout.site.name}"
        return router.name(is_edited=not all(columns[arm].arm.is_plain for arm in choice.arms)) + where

    def name_of(self, candidate: Option) -> str:
        return self.name(Choice((Cascade(),)), [candidate])
