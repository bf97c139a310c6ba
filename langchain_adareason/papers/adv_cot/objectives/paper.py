"""Algorithm 1 as published: the reference is real, every generated answer is fake, and J alone decides."""

from dataclasses import dataclass, replace

from langchain_adareason.papers.adv_cot import wording
from langchain_adareason.papers.adv_cot.drafts import Draft
from langchain_adareason.papers.adv_cot.objectives.base import Objective
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompt, Prompts
from langchain_adareason.papers.adv_cot.state import PromptCandidate, Turn
from langchain_adareason.papers.adv_cot.wording import Side
from langchain_adareason.papers.adv_cot.workspace import Case, Workspace


@dataclass
class Paper(Objective):
    """Without reasons from the discriminator, and with no feedback or verifier, this is adv-ICL."""

    gives_reasons: bool = True
    batch_size = demonstrations = 5
    strategy = "best_of_n"
    clear_rise = 0.0
    keeps_sentences = False

    def first_prompts(self, *, has_program: bool) -> Prompts:
        return Prompts(
            generator=Prompt(instruction="" if has_program else wording.STEP_BY_STEP),
            discriminator=Prompt(instruction=wording.PAPER_DISCRIMINATOR),
            options=wording.PAPER_OPTIONS,
            discriminator_reasons=self.gives_reasons,
            temperature=0.6,
        )

    def seed_generator(self, work: Workspace) -> None:
        """The paper starts from given demonstrations. Here they are rationales, or the model's own right answers."""
        run = work.run
        sources = work.take(min(run.demonstrations, len(run.learning_examples) // 2))
        cases = [
            case if case.is_real and not run.examples[case.example].rationale else work.reference(case)
            for case in work.answers(work.progress.prompts, sources)
        ]
        _show(work, "generator", list(map(work.demonstration, cases)))

    def seed_discriminator(self, work: Workspace) -> None:
        """Section 5.5: its first demonstrations are written zero-shot, on the generator's."""
        shown = work.progress.prompts.generator.demonstrations[:2]
        real = [Case(each.source or 0, each.input, each.output, is_real=True) for each in shown]
        fake = [
            replace(case, is_real=False) for case in work.answers(work.baseline, [c.example for c in real])
        ]
        _show(work, "discriminator", work.right_judgements(real + fake))

    def cases(self, work: Workspace) -> list[Case]:
        answers = work.answers(work.progress.prompts, work.progress.batch)
        return [*map(work.reference, answers), *(replace(case, is_real=False) for case in answers)]

    def turns(self, work: Workspace, real: list[float], fake: list[float]) -> list[Turn]:
        sides: list[Side] = ["discriminator", "generator"]
        # Where J cannot be computed, no candidate could win.
        return [(side, part) for side in sides for part in work.run.changing_parts if real and fake]

    def rewrite(self, draft: Draft, old: Demonstration) -> Demonstration:
        return draft.new_example(old)

    def try_out(self, work: Workspace, candidate: PromptCandidate) -> bool:  # noqa: ARG002
        work.answers(work.progress.with_candidate(), work.progress.batch)
        return False


def _show(work: Workspace, side: Side, demonstrations: list[Demonstration]) -> None:
    prompts = work.progress.prompts
    seeded = getattr(prompts, side).model_copy(update={"demonstrations": demonstrations})
    work.progress.prompts = prompts.model_copy(update={side: seeded})
