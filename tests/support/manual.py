"""The files that the tutorial and the guides read, and a scripted model that is right once it is shown examples."""

import csv
import json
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
_ANSWERS = {
    **{each.question: each.answer for each in _TICKETS},
    **{question: json.dumps(fields) for question, fields in _BOOKINGS.items()},
    **_FAQ,
}

retriever = RunnableLambda(lambda question: [Document(f"It is {_FAQ.get(question, 'a year')}.")])


def write_files():
    export = [(number, "Hello", each.question, each.answer) for number, each in enumerate(_TICKETS)]
    tables = {
        "tickets.csv": [("question", "answer"), *(row[2:] for row in export)],
        "export.csv": [("Ticket ID", "Subject", "Body", "Team"), *export],
        "faq.csv": [("question", "answer"), *_FAQ.items()],
    }
    for name, rows in tables.items():
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    lines = (json.dumps({"question": question, "answer": fields}) for question, fields in _BOOKINGS.items())
    Path("bookings.jsonl").write_text("\n".join(lines))


def respond(body):
    messages, asked = body["messages"], prompt_of(body)
    if messages[0]["content"].startswith("Say in one line"):
        return asked
    if body.get("tools") and messages[-1]["role"] == "user":
        return tool_call("search_handbook", query=asked)
    is_booking = "booking" in messages[0]["content"]
    guess = "{}" if is_booking else "care"
    # An agent's examples come from the runs that it got right alone.
    if sum(each["role"] == "user" for each in messages) > 1 or "return period" in asked:
        guess = next((answer for question, answer in _ANSWERS.items() if question in asked), guess)
    return json.dumps({"team": guess}) if body.get("response_format") else guess
