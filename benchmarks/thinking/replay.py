"""The switch that `tune` learns, against always and never thinking, on the recorded replies."""

import random
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.common import print_row, remembered_embeddings
from benchmarks.thinking.questions import questions
from benchmarks.thinking.record import RECORDING, recorded
from langchain_adareason import AdaReasoner, Budget, Example, tune
from langchain_adareason.policy.features.embedding import MINILM
from langchain_adareason.rewards import RuleReward


class Recording(BaseChatModel):
    """It thinks unless a call says otherwise, and has one reply to each question, whatever the temperature."""

    rows: Any

    @property
    def _llm_type(self) -> str:
        return "recording"

    def _generate(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> ChatResult:
        reply = self.rows[messages[-1].text]["on" if kwargs.get("thinking", True) else "off"]
        metadata = {"finish_reason": reply["finish_reason"]}
        if kwargs.get("logprobs"):
            metadata["logprobs"] = {
                "content": [{"token": text, "logprob": p} for text, p in reply["logprobs"]]
            }
        message = AIMessage(reply["text"], usage_metadata=reply["usage"], response_metadata=metadata)
        return ChatResult(generations=[ChatGeneration(message=message)])


def replay(seeds: int = 20, max_loss: float = 0.02, file: Path = RECORDING) -> None:
    """Each seed learns on half of the questions, and serves the other half."""
    model = Recording(rows=recorded(file))
    # After the first gap, those that finished would be the short ones.
    examples = list(
        {each.text: each for each in takewhile(lambda e: e.text in model.rows, questions())}.values()
    )
    reward, fixed = RuleReward().prepare(examples), {"always": model, "never": model.bind(thinking=False)}

    def serve(llm: Any, served: list[Example]) -> tuple[float, float, float]:
        replies = llm.batch([each.text for each in served], {"max_concurrency": 1})
        scores = [reward.grade(reply.text, each).score for reply, each in zip(replies, served, strict=True)]
        written, total = (
            fmean(r.usage_metadata[name] for r in replies) for name in ("output_tokens", "total_tokens")
        )
        return 100 * fmean(scores), written, total

    print_row(
        [
            "Kind",
            "Questions",
            *(f"{name}: {what}" for name in fixed for what in ("accuracy", "tokens written")),
        ]
    )
    for kind in dict.fromkeys(each.task for each in examples):
        alike = [each for each in examples if each.task == kind]
        print_row(
            [kind, len(alike), *(f"{value:.0f}" for llm in fixed.values() for value in serve(llm, alike)[:2])]
        )
    results = defaultdict(list)
    for seed in range(seeds):
        order = random.Random(seed).sample(examples, len(examples))
        learned, served = order[: len(order) // 2], order[len(order) // 2 :]
        unmarked = [each.model_copy(update={"task": None}) for each in learned]
        embeddings = remembered_embeddings(MINILM)
        # Too few calls to go on to other prompts, to which the recording has no replies.
        options = {"change": "reasoning", "max_loss": max_loss, "budget": Budget(calls=170)}
        run = tune(model, unmarked, embeddings=embeddings, seed=seed, **options)
        for name, llm in {**fixed, "learned": AdaReasoner(model=model, policy=run.policy)}.items():
            results[name].append(serve(llm, served))
    print_row(["Thinking", "Accuracy", "Against always", "Tokens written", "Tokens in all"])
    for name, each in results.items():
        gains = [ours[0] - always[0] for ours, always in zip(each, results["always"], strict=True)]
        accuracy, written, total = map(fmean, zip(*each, strict=True))
        spread = f"{fmean(gains):+.1f} (from {min(gains):+.1f} to {max(gains):+.1f})"
        print_row([name, f"{accuracy:.1f}", spread, f"{written:.0f}", f"{total:.0f}"])
