"""A short sum as text, as structured output and as a tool call, with thinking off and on."""

import argparse

from langchain_core.runnables import RunnableParallel
from pydantic import BaseModel

from benchmarks.common import print_row
from langchain_adareason import LocalChatModel

_SUM = "What is 17 + 25?"
_MAX_TOKENS = 600


class Total(BaseModel):
    """The result of a sum."""

    total: int


def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    name = parser.parse_args().model
    calls = {}
    for thinking in (False, True):
        model = LocalChatModel(model=name, thinking=thinking, max_tokens=_MAX_TOKENS)
        structured = model.with_structured_output(Total, include_raw=True)
        calls |= {
            f"Text | {thinking}": (lambda text: f"{text} Reply with the number alone.") | model,
            f"Structured output | {thinking}": structured.pick("raw"),
            f"Tool | {thinking}": (lambda text: f"{text} Use the tool.") | model.bind_tools([add]),
        }
    print_row(["Call", "Thinking", "Reply", "Output tokens", "Of them reasoning"])
    print_row(["---"] * 5)
    for label, reply in RunnableParallel(calls).invoke(_SUM, {"max_concurrency": len(calls)}).items():
        usage = reply.usage_metadata
        answer = [(call["name"], call["args"]) for call in reply.tool_calls] or reply.text
        reasoning = usage.get("output_token_details", {}).get("reasoning", 0)
        print_row([label, repr(answer), usage["output_tokens"], reasoning])


if __name__ == "__main__":
    main()
