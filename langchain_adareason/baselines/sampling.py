"""Baselines that sample several chains of thought, and pick one."""

from langchain_core.messages import AIMessage

from langchain_adareason.baselines.base import METADATA_KEY, Baseline, Prompted, check_counts, plain_prompts
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.prompting.apply import apply
from langchain_adareason.prompting.edit import Procedure


def best_of_n(
    model: AnyRunnable, *, samples: int = 5, scorer: AnyRunnable | None = None, answer_format: bool = True
) -> Baseline:
    """The sample that `scorer`, by default `model`, rates highest. It is shown no examples."""
    check_counts(samples=samples)
    prompts = plain_prompts(answer_format=answer_format)
    return Prompted(model=model, prompts=prompts, strategy="best_of_n", paths=samples, verifier=scorer)


def self_consistency(model: AnyRunnable, *, samples: int = 5, answer_format: bool = True) -> Baseline:
    """The answer that most samples reach (Wang et al., 2022). The adv-CoT paper takes 10 samples."""
    check_counts(samples=samples)
    return SelfConsistency(model=model, prompts=plain_prompts(answer_format=answer_format), paths=samples)


class SelfConsistency(Prompted):
    """Draws every sample, where the vote of `AdvCoT` stops as soon as two agree."""

    paths: int = 5

    @property
    def calls_per_question(self) -> int:
        return self.paths

    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        procedure = Procedure(samples=self.paths, at_once=self.paths, form=self.prompts.answer_form)
        changes = {"procedure": procedure, "settings": {"temperature": self.prompts.path_temperature}}
        return apply(self.prompts.edit({}).model_copy(update=changes), request, {METADATA_KEY: {}})
