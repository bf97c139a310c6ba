"""The files that the README and the guides read, and a scripted model that is right once it is shown examples."""

import csv
import json
import re
from importlib.resources import files
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from langchain_adareason import load_examples
from tests.support.server import prompt_of, tool_call

_TICKETS = load_examples(files("langchain_adareason.cli") / "demo_task" / "tickets.csv")[:24]
_BOOKINGS = {
    f"A table for {people} at {hour} pm": {"people": people, "time": f"{hour} pm"}
    for people in ("two", "three", "five", "six")
    for hour in range(5, 10)
}
_PRODUCTS = ("trowel", "planter", "sprayer", "trellis", "apron", "sieve", "propagator", "dibber", "hose")
_FAQ = {
    f"How long is the {term} on a {product}?": f"{months} months"
    for term in ("warranty", "return period")
    for months, product in enumerate(_PRODUCTS, 2)
}
_RATINGS = {
    f"{opening} the {product}.": str(rating)
    for opening, rating in (("Not my problem, ask whoever made", 1), ("Sorry! Today we will replace", 5))
    for product in _PRODUCTS
}
_ORDERS = [
    {"question": wording.format(number), "tool_calls": [{"name": "cancel", "args": {"order": number}}]}
    for number, wording in enumerate(["I no longer need order {}.", "I placed order {} by mistake."] * 8, 101)
]
_ANSWERS = {
    **_RATINGS,
    **{each.question: each.answer for each in _TICKETS},
    **{question: json.dumps(fields) for question, fields in _BOOKINGS.items()},
    **_FAQ,
}

retriever = RunnableLambda(lambda question: [Document(f"It is {_FAQ.get(question, 'a year')}.")])


def write_files():
    export = [(number, "Hello", each.question, each.answer) for number, each in enumerate(_TICKETS)]
    tickets = [("question", "answer"), *(row[2:] for row in export)]
    tables = {
        "tickets.csv": tickets,
        "langchain_adareason/cli/demo_task/tickets.csv": tickets,
        "ratings.csv": [("reply", "rating"), *_RATINGS.items()],
        "export.csv": [("Ticket ID", "Subject", "Body", "Team"), *export],
        "faq.csv": [("question", "answer"), *_FAQ.items()],
    }
    for name, rows in tables.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    lines = (json.dumps({"question": question, "answer": fields}) for question, fields in _BOOKINGS.items())
    Path("bookings.jsonl").write_text("\n".join(lines))
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, _ORDERS)))


def respond(body):
    messages, asked = body["messages"], prompt_of(body)
    system, is_shown_examples = messages[0]["content"], sum(each["role"] == "user" for each in messages) > 1
    if system.startswith("Say in one line"):
        return asked
    if body.get("tools"):
        if messages[-1]["role"] == "tool":
            return messages[-1]["content"]
        if not is_shown_examples:
            return "Please write to our support."
        name = "track" if re.search("Where|a while", asked) else "cancel"
        return tool_call(name, order=int(re.findall(r"\d+", asked)[-1]))
    guess = "{}" if "booking" in system else "3" if system.startswith("Rate") else "care"
    if is_shown_examples:
        guess = next((answer for question, answer in _ANSWERS.items() if question in asked), guess)
    return json.dumps({"team": guess}) if body.get("response_format") else guess
