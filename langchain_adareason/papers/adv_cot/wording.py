"""The prompts of the paper's Appendix C, in our own words, and the default objective's variants of them."""

from typing import Literal

Side = Literal["generator", "discriminator"]
Part = Literal["instruction", "demonstrations"]

STEP_BY_STEP = "Let's think step by step."
ANSWER_LINE = 'End your reply with "Answer:" followed by your final answer.'

PAPER_DISCRIMINATOR = (
    "Decide whether the answer shown is the true reference answer to the question, or an imitation written by "
    "a model."
)
PAPER_OPTIONS = ("the true reference answer", "an imitation")
DISCRIMINATOR = (
    "Decide whether the answer shown to the question is right. Check it against the question itself."
)
OPTIONS = ("the answer is right", "the answer is wrong")

_GENERAL = "Speak of the pattern behind the cases: use none of their names, numbers or wording."
PROPOSER: dict[tuple[Side, Part], str] = {
    ("generator", "instruction"): (
        "A model followed the instruction above, and its answers in these cases fell short. In one sentence, say "
        f'how the instruction should change to prevent such mistakes. {_GENERAL} Begin with "The instruction should".'
    ),
    ("generator", "demonstrations"): (
        "A model followed the instruction above and some worked examples, and its answers in these cases fell "
        "short. In one sentence, say what the worked examples should show to prevent such mistakes. "
        f'{_GENERAL} Begin with "The examples should".'
    ),
    ("discriminator", "instruction"): (
        "A judge followed the instruction above, and was mistaken or unsure in these cases. In one sentence, say "
        f'how its instruction should change so that it judges such cases rightly. {_GENERAL} Begin with "The '
        'instruction should".'
    ),
    ("discriminator", "demonstrations"): (
        "A judge followed the instruction above and some example judgements, and was mistaken or unsure in these "
        "cases. In one sentence, say what the example judgements should show so that it judges such cases "
        f'rightly. {_GENERAL} Begin with "The examples should".'
    ),
}

_REPLY_ALONE = (
    "Take up any advice where it helps. Reply with the new instruction alone, in at most {words} words."
)
MODIFIER: dict[tuple[Side, Part], str] = {
    ("generator", "instruction"): (
        "Rewrite the instruction above so that a model that follows it reasons well and answers more questions "
        f"rightly. Keep it a direct, general command. {_REPLY_ALONE}"
    ),
    ("generator", "demonstrations"): (
        "Write a better version of the worked example above: a typical, demanding question, and an answer whose "
        "reasoning is worth imitating. Keep its layout, and take up any advice where it helps. Reply with "
        "nothing but: {layout}"
    ),
    ("discriminator", "instruction"): (
        "Rewrite the instruction above so that a judge who follows it catches more faulty answers and passes more "
        f"sound ones. Keep it a direct, general command. {_REPLY_ALONE}"
    ),
    ("discriminator", "demonstrations"): (
        "Write a better version of the example judgement above: a typical, demanding case, and a judgement that "
        "shows how a fault is found or ruled out. Keep its layout and its last line's form, and take up any advice "
        "where it helps. Reply with nothing but: {layout}"
    ),
}
# The default objective keeps an example's question, so that the rewritten part can be checked.
REWORK: dict[Side, str] = {
    "generator": (
        "Rewrite the answer above so that its reasoning is clearer and worth imitating. Keep its final answer and "
        "its layout, and take up any advice where it helps. Reply with the new answer alone."
    ),
    "discriminator": (
        "Rewrite the judgement above so that it shows how a fault is found or ruled out. Keep its last line, and "
        "take up any advice where it helps. Reply with the new judgement alone."
    ),
}
KEEP_PLACEHOLDERS = "It must contain these placeholders, and no others: {names}."
KEEP_SENTENCES = "Keep each of its sentences word for word, and add to them."
KEEP_FROZEN = "The parts to keep must stay word for word."
