"""A simulated world for adv-CoT: the generator needs advice that only its wrong answers reveal."""

import math
import random
import re

from langchain_core.messages import AIMessage

from tests.support.world import FunctionModel

SLIPS = [
    "units",
    "signs",
    "rounding",
    "order",
    "carrying",
    "negation",
    "dates",
    "totals",
    "ratios",
    "borders",
]
SLIPS += [f"{slip} of the second kind" for slip in SLIPS]


def role_of(messages):
    last = messages[-1].text
    if "Verdict: (A)" in messages[0].text and messages[0].type == "system":
        return "discriminator"
    if "In one sentence, say" in last:
        return "proposer"
    return "modifier" if re.search(r"\n\n(Rewrite the|Write a better version)", last) else "generator"


def verdict_reply(chance_of_a, *, logprobs=True):
    letter = "A" if chance_of_a > 0.5 else "B"
    odds = [
        {"token": "A", "logprob": math.log(chance_of_a)},
        {"token": "B", "logprob": math.log(1 - chance_of_a)},
    ]
    tokens = [
        {"token": text, "logprob": 0.0, "top_logprobs": []} for text in ("Checked.\n", "Verdict", ":", " (")
    ]
    tokens += [
        {**odds[letter == "B"], "top_logprobs": odds},
        {"token": ")", "logprob": 0.0, "top_logprobs": []},
    ]
    metadata = {"logprobs": {"content": tokens}} if logprobs else {}
    return AIMessage(f"Checked.\nVerdict: ({letter})", response_metadata=metadata)


def advice_reply(
    seed=0, *, with_advice=0.85, without=0.35, harm=0.0, judge_skill=0.3, logprobs=True, sampled=False
):
    """One function for all four roles. Unless `sampled`, a reply depends only on the request.

    An instruction that the modifier wrote takes `harm` off the generator's accuracy.
    """
    needed = SLIPS[seed % len(SLIPS)]
    stream = random.Random(seed)

    def reply(messages, kwargs):
        text, role = messages[-1].text, role_of(messages)
        rng = random.Random(repr([seed, [m.text for m in messages], kwargs.get("temperature")]))
        rng = stream if sampled and kwargs.get("temperature") else rng
        if role == "generator":
            number = int(re.findall(r"Case (\d+):", text)[-1])
            chance = with_advice if f"Watch the {needed}." in text else without
            if rng.random() < chance - harm * ("Reason with care" in text):
                return f"I counted them.\nAnswer: {number}"
            return f"I may have slipped on the {needed}!\nAnswer: {number + 1}"
        if role == "discriminator":
            asked, given = re.search(r"Case (\d+):", text), re.findall(r"Answer: (\d+)", text)
            is_right = bool(asked and given) and asked[1] == given[-1]
            chance = 0.5 + (judge_skill if is_right else -judge_skill) + rng.uniform(-0.3, 0.3)
            return verdict_reply(min(max(chance, 0.02), 0.98), logprobs=logprobs)
        if role == "proposer":
            seen = re.search(r"slipped on the ([\w ]+)!", text)
            return f"The instruction should say: Watch the {seen[1] if seen else rng.choice(SLIPS)}."
        if "<input" in text or "Rewrite the instruction" not in text:
            return _rewritten_example(text)
        advice = re.search(r"should say: (Watch the [\w ]+\.)", text)
        return f"Reason with care ({rng.randrange(999)}). {advice[1] if advice else f'Watch the {rng.choice(SLIPS)}.'}"

    return reply


def _rewritten_example(text):
    title = "Example" if "<input" in text else "Judgement" if "Judgement:" in text else "Answer"
    body = re.search(rf"{title}:\n```\n(.*?)\n```", text, re.DOTALL)[1]
    return body.replace("<output>", "<output>Put plainly: ") if title == "Example" else f"Put plainly: {body}"


def advice_world(seed=0, **settings):
    return FunctionModel(reply=advice_reply(seed, **settings))
