"""A service under load. It runs as a script in each install, on the policy and the questions in its folder."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.messages import AIMessage

from langchain_adareason import AdaReasoner, Policy

AT_ONCE, THREADS, CALLS, REPEATS = 500, 64, 20_000, 10
WARM = 6_000
"""By then the policy remembers as many questions as it ever will."""


class Transcriber(ParrotFakeChatModel):
    """Replies with the whole request."""

    def _generate(self, messages: list[Any], *args: Any, **kwargs: Any) -> Any:
        return super()._generate([AIMessage("\n".join(each.text for each in messages))], *args, **kwargs)


def started() -> AdaReasoner:
    return AdaReasoner(model=Transcriber(), policy=Policy.load("policy"))


def megabytes() -> float:
    """Resident now, on Linux."""
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


async def gathered(smart: AdaReasoner, questions: list[Any]) -> list[AIMessage]:
    return await asyncio.gather(*map(smart.ainvoke, questions))


def main() -> None:
    questions = json.loads(Path("questions.json").read_text())
    some, smart, memory = questions[:AT_ONCE], started(), []
    # Each way has a policy of its own, which remembers no question.
    with ThreadPoolExecutor(THREADS) as threads:
        replies = {
            "threads": list(threads.map(started().invoke, some)),
            "async": asyncio.run(gathered(started(), some)),
            "alone": [],
        }
    for call in range(CALLS):
        number, repeat = divmod(call, REPEATS)
        reply = smart.invoke(questions[number])
        if not repeat and number < AT_ONCE:
            replies["alone"].append(reply)
        if call + 1 in {WARM, CALLS}:
            memory.append(megabytes())
    json.dump(
        {"memory": memory, **{way: [r.text for r in each] for way, each in replies.items()}}, sys.stdout
    )


if __name__ == "__main__":
    main()
