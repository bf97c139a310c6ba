"""A scripted model for the cookbooks' data. Like the small real one, it is right once it is shown examples."""

import csv
import json
import random
import re
from pathlib import Path

from tests.support.server import prompt_of, tool_call

_DATA = Path(__file__).parents[2] / "cookbooks/data"
_QUEUES = {
    "paid twice|invoice|charged": "billing",
    "broken|crack|dent": "damage",
    "Where is|late|courier": "shipping",
    "take back|dispose|reused": "recycling",
}
_TOOLS = {"Where|a while": "track", "no longer|mistake": "cancel", "broken|back to you|crack": "refund"}


def _rows(name):
    with (_DATA / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return [row[:2] for row in csv.reader(file)][1:]


_ANSWERS = dict(
    row
    for name in ("tickets", "shop_questions", "unanswerable", "listings", "delivery_notes")
    for row in _rows(name)
)


def _first(patterns, text):
    return next((found for pattern, found in patterns.items() if re.search(pattern, text)), "unclear")


def respond(body):
    messages, asked = body["messages"], prompt_of(body)
    system, shown = (
        messages[0]["content"],
        [each["content"] for each in messages if each["role"] == "assistant"],
    )
    if system.startswith("Rewrite the customer's"):
        return asked
    if body.get("tools"):
        if messages[-1]["role"] == "tool":
            return messages[-1]["content"]
        return tool_call(
            _first(_TOOLS, asked) if shown else "track", order=int(re.findall(r"\d+", asked)[-1])
        )
    if system == "Reply with the message's queue.":
        return queue if (queue := _first(_QUEUES, asked)) in shown else "billing" if shown else "Let me help."
    known = [question for question in _ANSWERS if question in asked]
    if len(known) != 1:
        return '{"queue": "billing"}' if body.get("response_format") else "Unsure."
    right, wrong = _ANSWERS[known[0]], "billing"
    if "Verdict: (A)" in system:
        return f"Verdict: ({'A' if right in asked else 'B'})"
    if "YYYY" in asked and random.Random(known[0]).random() < 0.3:
        return right
    # On these, every model and every prompt has the same luck.
    if system.startswith("Route the customer's message. Reply") or "grams" in asked:
        return right if random.Random(known[0]).random() < 0.8 else "0"
    answer = right if shown else wrong
    return json.dumps({"queue": answer}) if body.get("response_format") else answer
