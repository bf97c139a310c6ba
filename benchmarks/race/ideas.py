"""Ways of asking that `tune` does not use, kept so that the comparison on `dev` can be run again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableLambda

from benchmarks.race import by_hand
from benchmarks.race.client import Lane
from benchmarks.race.heat import Answerer, Heat
from benchmarks.race.tasks import Inputs
from langchain_adareason.prompting.vote import pick
from langchain_adareason.tasks.forms import read_any

_UNSURE_SHARE = 0.25
_VOTERS, _TEMPERATURE = 5, 0.7
_CASES_A_LABEL, _DEFINITION_TOKENS = 20, 80
_DEFINE = (
    'In one sentence, say what the cases labelled "{}" have in common, and what sets them apart from the others. '
    "Write in the language of the cases, and quote none."
)


def where_unsure(
    heat: Heat, first: Callable[[Heat], Answerer], second: Callable[[Heat], Answerer]
) -> Answerer:
    """The quarter of the replies with the least likely tokens are asked for again, in the `second` way."""

    def answer(questions: Sequence[tuple[Inputs, Lane]]) -> list[str]:
        replies, tallies = first(heat)(questions), [lane.tally() for _, lane in questions]
        sureness = [each.log_probability / max(1, each.output_tokens) for each in tallies]
        rows = sorted(range(len(replies)), key=sureness.__getitem__)[: round(_UNSURE_SHARE * len(replies))]
        again = dict(zip(rows, second(heat)([questions[row] for row in rows]), strict=True))
        return [again.get(row, reply) for row, reply in enumerate(replies)]

    return answer


def vote(heat: Heat) -> Answerer:
    """Among the untouched call's reply, which wins a tie, and samples."""

    def chain(llm: BaseChatModel) -> Runnable[Inputs, str]:
        def voted(inputs: Inputs) -> str:
            messages = [("system", heat.task.system), ("human", heat.task.human.format(**inputs))]
            samples = llm.batch([messages] * (_VOTERS - 1), temperature=_TEMPERATURE)
            replies = [llm.invoke(messages).text, *sorted(each.text for each in samples)]
            return replies[pick("vote", list(map(read_any, replies)), [])]

        return RunnableLambda(voted)

    return heat.answering_with(chain)


def definitions(heat: Heat, count: int) -> Answerer:
    """The model defines each label from many examples at once. Then `count` fixed ones follow."""
    task = heat.task
    labels = sorted({row.reply for row in task.train})
    rows = [row for label in labels for row in [r for r in task.train if r.reply == label][:_CASES_A_LABEL]]
    cases = "\n\n".join(f"{row.question}\nLabel: {row.reply}" for row in rows)
    written = heat.lane.chat_model(_DEFINITION_TOKENS).batch(
        [f"{cases}\n\n{_DEFINE.format(each)}" for each in labels]
    )
    lines = "\n".join(f"{label}: {each.text.strip()}" for label, each in zip(labels, written, strict=True))
    return by_hand.fixed(replace(heat, task=replace(task, system=f"{task.system}\n\n{lines}")), count)
