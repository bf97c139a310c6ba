"""What the baselines share."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.runnables import RunnableConfig
from pydantic import Field

from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.request import Request
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.papers.adv_cot import wording
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompt, Prompts
from langchain_adareason.papers.adv_cot.runnable import AdvCoT
from langchain_adareason.runs.program import current_trial
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.splits import question_key

METADATA_KEY = "baseline"
SAMPLING_TEMPERATURE = 0.7

whole_question = question_key(lambda example: {**example.variables, "question": example.text})


class Baseline(ChatModelWrapper):
    """What each function here returns. It stands wherever its model stood."""

    spend: Spend = Spend()
    """What learning it cost."""
    summary: str = ""
    """What it learned, in a few words."""
    learned_from: frozenset[str] = Field(default=frozenset(), repr=False)
    """Fingerprints of its training questions, on which `evaluate` refuses to score it."""

    def _request(
        self, input: LanguageModelInput, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Request:
        scope = current_trial() if self.learned_from else None
        if scope and not scope.asked and whole_question(example := scope.trial.example) in self.learned_from:
            with scope.watching():
                raise UsageError(
                    f"A baseline learned from example {example.label}, so its score there would mean "
                    "nothing. Evaluate on other examples."
                )
        return super()._request(input, config, kwargs)


class Prompted(Baseline, AdvCoT):
    """A baseline that is a prompt, perhaps with a scorer."""


def plain_prompts(
    instruction: str = wording.STEP_BY_STEP,
    demonstrations: Sequence[Demonstration] = (),
    *,
    answer_format: bool,
) -> Prompts:
    """An instruction after the question, at temperature 0 unless several replies are sampled."""
    text = f"{instruction} {wording.ANSWER_LINE}".strip() if answer_format else instruction
    generator = Prompt(instruction=text, demonstrations=list(demonstrations))
    return Prompts(generator=generator, temperature=0.0, path_temperature=SAMPLING_TEMPERATURE)


def fingerprints(examples: Iterable[Example]) -> frozenset[str]:
    """The value of `Baseline.learned_from`."""
    return frozenset(map(whole_question, examples))


def check_counts(**counts: int) -> None:
    """Raise, by the argument's name, unless each is a count."""
    for name, count in counts.items():
        if type(count) is not int or count < 1:
            raise UsageError(f"`{name}` must be a whole number from 1 up, not {count!r}.")
