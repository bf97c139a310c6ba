"""The modifier's work: from feedback to a well-formed candidate."""

from functools import partial
from typing import Any

from langchain_adareason.models.messages import fenced
from langchain_adareason.papers.adv_cot import checks, wording
from langchain_adareason.papers.adv_cot.checks import MalformedError
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompt, Proposal
from langchain_adareason.papers.adv_cot.state import PromptCandidate
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.prompting.judging import verdict_offset
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.privacy import private_values
from langchain_adareason.tasks.rewards.base import RIGHT

_LONGEST_DEMONSTRATION = 2500
_LONGEST_EXCERPT = 300
_CHARACTERS_PER_WORD = 8


class Draft:
    """One attempt at the turn under way."""

    def __init__(self, work: Workspace) -> None:
        self._work, progress = work, work.progress
        self._side, self._part = progress.turn
        self._incumbent: Prompt = getattr(progress.prompts, self._side)
        self._proposal = partial(
            Proposal, round=progress.round, side=self._side, part=self._part, feedback=progress.feedback
        )
        self._reply = ""

    def candidate(self) -> PromptCandidate | None:
        """None where there is nothing to try. A reply that gives no candidate is recorded with the reason."""
        work, progress = self._work, self._work.progress
        try:
            if work.objective.tries_bare_question(work):
                return self._changed("(no instruction)", instruction="")
            candidate = self._instruction() if self._part == "instruction" else self._demonstrations()
        except MalformedError as error:
            excerpt, candidate = work.run.screened(self._reply)[:_LONGEST_EXCERPT], None
            work.record(self._proposal(text=excerpt, status="malformed", reason=str(error)))
        is_seeding = self._part == "demonstrations" and not self._incumbent.demonstrations
        progress.attempts = work.settings.candidates if is_seeding else progress.attempts + 1
        return candidate

    def _changed(self, text: str, **change: Any) -> PromptCandidate:
        """The incumbent with this change, which is `text` in the history."""
        prompt = self._incumbent.model_copy(update=change)
        if prompt == self._incumbent or any(p.text == text for p in self._work.progress.prompts.history):
            raise MalformedError("it is not new")
        return PromptCandidate(proposal=self._proposal(text=text), prompt=prompt)

    def _instruction(self) -> PromptCandidate:
        run, is_generator = self._work.run, self._side == "generator"
        original: str = getattr(self._work.baseline, self._side).instruction
        frozen = run.frozen if is_generator else []
        limit = run.max_length if is_generator else len(original) + run.max_length
        task = wording.MODIFIER[self._side, "instruction"].format(words=limit // _CHARACTERS_PER_WORD)
        sections = {"Instruction": self._incumbent.instruction or "(none yet)"}
        if names := sorted(checks.placeholders(original)):
            task += " " + wording.KEEP_PLACEHOLDERS.format(names=", ".join(f"{{{name}}}" for name in names))
        if self._work.settings.frozen and is_generator:
            sections["Parts to keep"] = "\n".join(frozen)
            task += f" {wording.KEEP_FROZEN}"
        if only_adds := is_generator and run.only_adds:
            task += f" {wording.KEEP_SENTENCES}"
        text = checks.checked_instruction(
            self._ask(sections, task), original=original, frozen=frozen, max_length=limit, only_adds=only_adds
        )
        self._work.objective.check_instruction(self._work, text, original)
        text = run.screened(text)
        return self._changed(text, instruction=text)

    def _demonstrations(self) -> PromptCandidate | None:
        shown = list(self._incumbent.demonstrations)
        if shown:
            progress = self._work.progress
            place = (progress.round + progress.attempts - 1) % len(shown)
            shown[place] = self._work.objective.rewrite(self, shown[place])
            changed = [shown[place]]
            if not _fits(shown[place]):
                raise MalformedError(f"it is longer than {_LONGEST_DEMONSTRATION} characters")
        else:
            changed = shown = self._first_demonstrations()
        text = "\n\n".join("\n".join(filter(None, _texts(each).values())) for each in changed)
        return self._changed(text, demonstrations=shown) if shown else None

    def _first_demonstrations(self) -> list[Demonstration]:
        """From the round's own right answers and judgements, or the given rationales, at no cost."""
        work = self._work
        if self._side == "discriminator":
            return list(filter(_fits, work.right_judgements(work.objective.cases(work))))
        answers = work.answers(work.progress.prompts, work.progress.batch)
        wrong = [case for case in answers if not case.is_real]
        cases = [case for case in answers if case.is_real] + work.rationales(wrong)
        return list(filter(_fits, map(work.demonstration, cases)))[: work.run.demonstrations]

    def new_example(self, old: Demonstration) -> Demonstration:
        """A whole new example, whose answer no one checks."""
        fields = _texts(old)
        suffix = checks.tag_suffix(fields.values())
        example = "\n".join(f"<{name}{suffix}>{text}</{name}{suffix}>" for name, text in fields.items())
        layout = " ".join(f"<{name}{suffix}>...</{name}{suffix}>" for name in fields)
        sections = {"Instruction": self._incumbent.instruction, "Example": example}
        reply = self._ask(sections, wording.MODIFIER[self._side, "demonstrations"].format(layout=layout))
        new = {name: checks.tagged(reply, name + suffix) for name in fields}
        if old.decision and _letter(new["judgement"]) is None:
            raise MalformedError("its judgement ends in no verdict")
        return Demonstration(
            input=new["input"], output=new["output"], decision=new.get("judgement"), source=old.source
        )

    def new_reasoning(self, old: Demonstration) -> Demonstration:
        """The same question with new reasoning, which must still reach the right answer or verdict."""
        if old.source is None and not old.decision:
            raise MalformedError("its answer cannot be checked, since it is from no example")
        sections = _texts(old, ("Question", "Answer", "Judgement"))
        text = self._ask(sections, wording.REWORK[self._side])
        if old.decision:
            if _letter(text) != _letter(old.decision):
                raise MalformedError("its verdict is missing or wrong")
            return old.model_copy(update={"decision": text})
        if not self._is_right(text, old):
            raise MalformedError("its answer is wrong")
        return old.model_copy(update={"output": text})

    def _is_right(self, reply: str, shown: Demonstration) -> bool:
        """The user's own parser and reward decide, as if the model had given this reply."""
        work = self._work
        trial = partial(work.trial, work.baseline, shown.source or 0)
        [outcome] = work.session.play([trial(reply=reply)])
        if outcome.score < RIGHT and outcome.exchange and outcome.exchange[0] != shown.input:
            # The reply speaks of stand-ins, and the reference of the values that they stand for.
            for values in zip(private_values(shown.input), private_values(outcome.exchange[0]), strict=False):
                reply = reply.replace(*values)
            [outcome] = work.session.play([trial(reply=reply)])
        return outcome.score >= RIGHT

    def _ask(self, sections: dict[str, str], task: str) -> str:
        progress = self._work.progress
        if progress.feedback:
            sections["Advice"] = progress.feedback
        if progress.attempts and progress.prompts.history:
            # Algorithm 1 hands the modifier J, which the reason states where it was computed.
            last = progress.prompts.history[-1]
            sections[f"Attempt {progress.attempts}, not kept ({last.reason})"] = last.text[:_LONGEST_EXCERPT]
        reply = self._work.write("modifier", f"{fenced(sections)}\n\n{task}")
        self._reply = whole_characters(reply.text) if reply else ""
        return checks.whole_text(reply)


def _texts(
    shown: Demonstration, titles: tuple[str, ...] = ("input", "output", "judgement")
) -> dict[str, str]:
    """Its parts by title. Only the discriminator's have a third."""
    return dict(zip(titles, [shown.input, shown.output, *filter(None, [shown.decision])], strict=False))


def _fits(shown: Demonstration) -> bool:
    return sum(map(len, _texts(shown).values())) <= _LONGEST_DEMONSTRATION


def _letter(judgement: str) -> str | None:
    offset = verdict_offset(judgement)
    return None if offset is None else judgement[offset]
