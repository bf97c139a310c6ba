"""Tree of thoughts (Yao et al., 2023), as a beam search over steps of reasoning."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_adareason.baselines.base import METADATA_KEY, Baseline, Prompted, check_counts, plain_prompts
from langchain_adareason.models.call import Plan, as_plan, with_total_usage
from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import fenced, question_text, surround_question
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.prompting.apply import apply
from langchain_adareason.prompting.judging import Judge

_BRANCHES = 2
_NEXT_STEP = "Write step {number} of {depth} towards the answer, in a sentence or two, and then stop."
_CONCLUDE = "Use that reasoning to answer the question."
_SCORER = Judge(
    instruction="What is shown as the answer is reasoning that may be unfinished. Decide whether its "
    "steps are sound and lead towards the right answer.",
    options=("the steps are sound", "a step is wrong or leads nowhere"),
)

_Steps = tuple[str, ...]


def tree_of_thought(
    model: AnyRunnable, *, beam: int = 2, depth: int = 3, answer_format: bool = True
) -> Baseline:
    """Extend each of the `beam` best chains in two ways, `depth` times, and answer from the best.

    The model rates its own chains. The defaults are the AdaReasoner paper's, and take 19 calls a question.
    """
    check_counts(beam=beam, depth=depth)
    prompts = plain_prompts(_CONCLUDE, answer_format=answer_format)
    return TreeOfThought(model=model, prompts=prompts, beam=beam, depth=depth)


class TreeOfThought(Prompted):
    """The search. `prompts` words its last call."""

    beam: int
    depth: int

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {**super()._identifying_params, "beam": self.beam, "depth": self.depth}

    @property
    def calls_per_question(self) -> int:
        calls, chains = 1, 1
        for kept in [self.beam] * (self.depth - 1) + [1]:
            grown = _BRANCHES * chains
            calls, chains = calls + (2 * grown if grown > kept else grown), min(grown, kept)
        return calls

    def _plan(self, request: Request) -> Plan[AIMessage]:
        unbound = self.verifier or self.model
        # A step is prose, so the caller's schema waits for the last call. An agent needs its tools at once.
        thinking = request if request.has_tools else replace(request, model=unbound, kwargs={})
        settings = {"temperature": self.prompts.path_temperature}
        chains: list[_Steps] = [()]
        paid: list[AIMessage] = []
        for number in range(1, self.depth + 1):
            ask = f"\n\n{_NEXT_STEP.format(number=number, depth=self.depth)}"
            parents = [chain for chain in chains for _ in range(_BRANCHES)]
            steps = yield [
                thinking.call(surround_question(_with_steps(request, chain), "", ask), settings, fresh=True)
                for chain in parents
            ]
            paid += steps
            if acting := next((step for step in steps if step.tool_calls), None):
                return with_total_usage(acting, paid)
            grown = ((*chain, step.text.strip()) for chain, step in zip(parents, steps, strict=True))
            chains = list(dict.fromkeys(grown))
            if len(chains) > (kept := self.beam if number < self.depth else 1):
                cases = [(question_text(request.messages), "\n".join(chain)) for chain in chains]
                judgements, ratings = yield from _SCORER.rate(unbound, cases)
                paid += ratings
                worth = {c: j.probability if j else 0.0 for c, j in zip(chains, judgements, strict=True)}
                chains = sorted(chains, key=worth.__getitem__, reverse=True)[:kept]
        concluding = replace(request, messages=_with_steps(request, chains[0]))
        reply = yield from as_plan(apply(self.prompts.edit({}), concluding))
        return with_total_usage(annotated(reply, {METADATA_KEY: {"steps": list(chains[0])}}), [*paid, reply])


def _with_steps(request: Request, steps: _Steps) -> list[BaseMessage]:
    shown = "\n\n" + fenced({"Reasoning so far": "\n".join(steps)}) if steps else ""
    return surround_question(request.messages, "", shown)
