"""A shop's two tools, which log their runs, and a model that calls them."""

import re

from langchain.agents import create_agent
from langchain_core.tools import tool

from langchain_adareason import Budget, Example, tune
from tests.support.server import prompt_of, tool_call
from tests.support.world import WordEmbeddings


class Shop:
    def __init__(self, server):
        self.ran = ran = []

        @tool
        def cancel(order: int) -> str:
            """Cancel an order."""
            ran.append(("cancel", order))
            return "really cancelled"

        @tool
        def track(order: int) -> str:
            """Say where an order is."""
            ran.append(("track", order))
            return "really in Lyon"

        self.cancel, self.track, self.tools = cancel, track, [cancel, track]
        self.server, self.model = server, server.openai()
        server.respond = respond

    def agent(self, llm, **options):
        return create_agent(llm, self.tools, **options)

    def tune(self, program, examples=None, **options):
        options = {"embeddings": WordEmbeddings(), "budget": Budget(calls=60), **options}
        return tune(self.model, examples or orders(), program=program, **options)


def respond(body):
    """The right call, and then the tool's result as the answer."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    asked = re.findall(r"(Cancel|Track) order (\d+)", prompt_of(body))
    if not (asked and body.get("tools")):
        return prompt_of(body)
    return tool_call(asked[-1][0].lower(), order=int(asked[-1][1]))


def orders(count=12):
    names = [("cancel", "track")[number % 2] for number in range(count)]
    return [
        Example(
            question=f"{name.title()} order {number}", tool_calls=[{"name": name, "args": {"order": number}}]
        )
        for number, name in enumerate(names)
    ]
