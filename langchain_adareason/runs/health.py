"""What a run should tell its user about the outcomes that it saw."""

from collections.abc import Mapping, Sequence

from langchain_adareason.models.budget import Spend
from langchain_adareason.models.prices import price_list
from langchain_adareason.plural import counted
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.tasks.example import Example

_NEARLY_ALL = 0.96


def hopeless(outcomes: Sequence[Outcome], *, at_least: int) -> str | None:
    """Why a run should stop, if nearly every reply so far was unreadable."""
    replies = [outcome for outcome in outcomes if outcome.status != "failed"]
    unreadable = [outcome for outcome in replies if outcome.status == "unreadable"]
    if len(replies) < at_least or len(unreadable) < _NEARLY_ALL * len(replies):
        return None
    if any(outcome.score for outcome in replies) and len(replies) < 3 * at_least:
        return None  # Something worked, and gets its chance to be tried again.
    sample = unreadable[0].error or repr(unreadable[0].output[-200:])
    return (
        f"Stopped early: {len(unreadable)} of {len(replies)} replies were unreadable, such as {sample}. "
        "Check the reward, the program's parser and the model's max_tokens."
    )


def health_notes(results: Sequence[tuple[Example, Outcome]], spend: Spend) -> list[str]:
    """Notes on whatever was left out or approximated."""
    notes = []
    if failed := [(example, outcome) for example, outcome in results if outcome.status == "failed"]:
        labels = list(dict.fromkeys(example.label for example, _ in failed))
        runs = counted(len(failed), "run", "of the program failed and was", "of the program failed and were")
        notes.append(
            f"{runs} not scored, on {counted(len(labels), 'example')}: "
            f"{', '.join(labels[:5])}. The first error: {failed[0][1].error}"
        )
    if raised := [
        outcome.error for _, outcome in results if outcome.status == "unreadable" and outcome.error
    ]:
        replies = counted(len(raised), "reply")
        notes.append(f"The program raised on {replies}, counted as unreadable. The first: {raised[0]}")
    if refused := sorted({name for _, outcome in results for name in outcome.not_applied}):
        notes.append(f"The model refused {', '.join(refused)}, so nothing was learned about that.")
    if any(outcome.distinct_questions > 1 for _, outcome in results):
        notes.append(
            "The program asks the model several different questions. They shared one decision in training, but "
            'each gets its own when served, unless you set configurable["adareason_question"].'
        )
    if spend.estimated_calls:
        notes.append(
            f"{counted(spend.estimated_calls, 'call')} reported no usage, so the tokens are estimated."
        )
    if spend.listed_calls:
        notes.append(
            f"{counted(spend.listed_calls, 'call', 'is', 'are')} priced by the list in {price_list()}, which may lag. "
            "Prices in your Budget win over it."
        )
    if spend.reused_calls:
        reused = counted(spend.reused_calls, "call", "was", "were")
        notes.append(f"{reused} not sent again, since an earlier run had the replies.")
    return notes


def cut_off_notes(outcomes: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """A note on the named programs whose scores the token limit may have lowered."""
    counts = [
        f"{count} of {len(each)} examples for {name}"
        for name, each in outcomes.items()
        if (count := sum(outcome.was_cut_off for outcome in each))
    ]
    advice = "A higher max_tokens, or --reply-tokens, may change the result."
    return [f"The token limit cut a reply off on {', '.join(counts)}. {advice}"] if counts else []
