"""A stronger model writes the references of logged questions, as the first part of a run's budget."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, RunStoppedError, UsageError
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.route import Arm, Route
from langchain_adareason.runs.estimate import typical_call
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.labels import LabelSet
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Exchange, Program, Trial
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.objects import whole_object
from langchain_adareason.tasks.reading.reply import Reply, claim, without_thinking
from langchain_adareason.tasks.rewards.comparison import FieldComparison

SHARE = 0.3
"""Of the budget. The student needs more than two calls for each reference."""
_ARM = Arm(model="teacher")
_FIRST_WAVE = 2


@dataclass(frozen=True, slots=True)
class Teacher:
    """It answers in the user's own program, in the model's place."""

    model: AnyRunnable
    task: Task
    """Its `training` are the questions, in the order of asking."""

    @classmethod
    def of(cls, model: Any, logs: Sequence[Example], options: Mapping[str, Any]) -> Self:
        require_chat_model(teacher := options["teacher"], "teacher")
        if not logs:
            raise UsageError("`teacher` has no question to answer. Give your logs as `unlabelled`.")
        program = Program.around(
            model, options.get("program"), options.get("inputs"), models={_ARM.model: teacher}
        )
        own = {**options, "reward": None, "test_examples": None}
        task = Task.prepare(program, logs, own, is_labelled=False)
        places = {each.text: place for place, each in enumerate(logs)}
        return cls(teacher, replace(task, training=sorted(task.training, key=lambda each: places[each.text])))

    def likely(self, preview: Preview) -> tuple[int, Spend]:
        """How many references it may write, and what those would cost."""
        each = typical_call(self.model, preview.input_tokens, self.task.budget, _ARM.role)
        count = min(len(self.task.training), self.task.budget.part(SHARE).affordable(Spend(), each))
        return count, each * count

    def write(self, journal: Journal, thread: str) -> tuple[list[Example], Spend]:
        """The examples, and what they cost. An earlier run's are not paid for again."""
        task, teacher = self.task, model_identity(self.model)
        identity = {
            "optimiser": "teacher",
            "teacher": teacher,
            "budget": task.budget_identity,
            **task.identity,
        }
        session, edit = Session.find(task, journal, [identity], thread=thread), Edit(route=Route(last=_ARM))
        trials = [
            Trial(task.program, e, source=digest(teacher), editor=lambda _: edit)
            for e in session.task.training
        ]
        outcomes: list[Outcome] = []
        count, budget = _FIRST_WAVE, task.budget.part(SHARE)
        with suppress(BudgetExceededError):
            while wave := trials[len(outcomes) : len(outcomes) + count]:
                outcomes += session.play(wave)
                spent = sum((each.spend for each in outcomes), Spend())
                count = (budget.affordable(spent, spent, len(outcomes)) + 1) // 2
        answered = [
            (trial.example, outcome.output, session.exchanges(trial))
            for trial, outcome in zip(trials, outcomes, strict=False)
            if outcome.status == "graded" and not (outcome.was_cut_off or outcome.error)
        ]
        examples = _tidied([each for parts in answered if (each := _example(*parts))])
        if len(examples) < FEWEST_PAIRS:
            raise RunStoppedError(
                f"The teacher wrote {len(examples)} usable references in {len(outcomes)} tries, and {FEWEST_PAIRS} "
                "are needed. Give more questions or a larger budget, and check the teacher's max_tokens"
            )
        return examples, session.gate.spend


def _example(question: Example, output: str, exchanges: Sequence[Exchange]) -> Example | None:
    text, fields = without_thinking(output).strip(), {**dict(question), "answer": "", "source": {}}
    answer = whole_object(text.strip("`").removeprefix("json"))
    if with_tools := [each.turns for each in exchanges if each.asked.has_tools]:
        calls = [{"name": call.name, "args": call.args} for turns in with_tools for call in turns.calls]
        # An agent may give its structured answer by a call too.
        calls = calls[:-1] if answer and not with_tools[-1].reply else calls
        source = {"outputs": [{"role": "assistant", "content": text}]}
        return Example(**fields | {"tool_calls": calls, "answer": answer or "", "source": source})
    if answer or not text:
        return Example(**fields | {"answer": answer}) if answer else None
    stated = next(map(claim, Reply.parse(text).statements), "")
    working = text.rpartition("\n")[0].strip() if stated else ""
    return Example(**fields | {"answer": stated or text, "rationale": working or None})


def _tidied(examples: Sequence[Example]) -> list[Example]:
    """With one spelling for each label, and without the fields that hold the teacher's prose."""
    texts = Counter(each.answer for each in examples if isinstance(each.answer, str))
    labels = LabelSet(text for text, _ in reversed(texts.most_common()))
    objects = [each.answer for each in examples if isinstance(each.answer, dict)]
    graded = Counter(name for each in objects for name in FieldComparison().graded(each, {}))
    given = Counter(name for each in objects for name in each)

    def tidied(answer: str | dict[str, Any]) -> str | dict[str, Any]:
        if isinstance(answer, str):
            return answer and (labels.find(answer) or answer)
        return {name: value for name, value in answer.items() if 2 * graded[name] >= given[name]} or answer

    return [each.model_copy(update={"answer": tidied(each.answer)}) for each in examples]
