"""Baselines that sample several chains of thought, and pick one."""

from langchain_core.messages import AIMessage

from langchain_adareason.adv_cot.runnable import reply_text
from langchain_adareason.baselines.base import METADATA_KEY, Baseline, Prompted, check_counts, plain_prompts
from langchain_adareason.models.call import Plan, with_total_usage
from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.tasks.vote import vote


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

    def _plan(self, request: Request) -> Plan[AIMessage]:
        messages = self.prompts.messages(request.messages, {})
        sample = request.call(messages, {"temperature": self.prompts.path_temperature}, fresh=True)
        # An agent's turn may be a tool call, which is no answer to vote on.
        replies = (yield [sample]) if request.has_tools else []
        if replies and replies[0].tool_calls:
            return replies[0]
        replies = [*replies, *(yield [sample] * (self.paths - len(replies)))]
        answers = [self.prompts.read(question_text(request.messages), reply_text(reply)) for reply in replies]
        chosen = annotated(replies[vote(answers)], {METADATA_KEY: {"answers": answers}})
        return with_total_usage(chosen, replies)
