"""`AdvCoT`: a chat model that answers with a learned prompt, and picks among its answers (section 4.4)."""

import json
import warnings
from collections.abc import Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from pydantic import Field, SkipValidation, model_validator

from langchain_adareason.adv_cot.judging import judge
from langchain_adareason.adv_cot.prompts import Prompts, Strategy
from langchain_adareason.digest import digest
from langchain_adareason.models.call import Call, Plan, with_total_usage
from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import current_scope
from langchain_adareason.models.structure import AnyRunnable, map_models
from langchain_adareason.models.wrapper import ChatModelWrapper, require_chat_model
from langchain_adareason.tasks.vote import agreed, vote

METADATA_KEY = "adv_cot"


class AdvCoT(ChatModelWrapper):
    """Stands where a chat model stood, and keeps the caller's system message, tools and schema.

    How the answer was picked is in the reply's `response_metadata["adv_cot"]`. Only one path can stream.

    Example:
        ```python
        chain = prompt | AdvCoT(model=model, prompts=run.prompts) | parser
        ```
    """

    prompts: Prompts = Prompts()
    strategy: Strategy | None = None
    """One path, the verifier's best of n, a vote, or a vote that it weighs. By default, what the run chose."""
    paths: int | None = Field(default=None, ge=1)
    verifier: SkipValidation[Runnable[LanguageModelInput, Any] | None] = None
    """The model that judges paths. By default `model`."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Values of the instruction's placeholders. `configurable["adv_cot_variables"]` adds to them."""

    @model_validator(mode="after")
    def _keep_verifier_unbound(self) -> Self:
        # Fixed now, since `bind_tools` and `with_structured_output` change `model`.
        require_chat_model(self.verifier or self.model)
        self.verifier = _unstreamed(self.verifier or self.model)
        return self

    @property
    def _identifying_params(self) -> dict[str, Any]:
        prompts = digest(self.prompts.model_dump(exclude={"history"}))
        return {"prompts": prompts, "strategy": self.strategy, "paths": self.paths}

    @property
    def calls_per_question(self) -> int:
        """At most, if every rating can be read."""
        strategy, paths = self.strategy or self.prompts.strategy, self.paths or self.prompts.paths
        return 1 if strategy == "single" or paths == 1 else paths if strategy == "vote" else 2 * paths

    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        # In a run, the example supplies what the caller would.
        of_example = scope.notes.get("variables", {}) if (scope := current_scope.get()) else {}
        variables = {
            **of_example,
            **self.variables,
            **request.config.get("configurable", {}).get("adv_cot_variables", {}),
        }
        chosen = {
            "strategy": self.strategy or self.prompts.strategy,
            "paths": self.paths or self.prompts.paths,
        }
        return reason(request, self.prompts.model_copy(update=chosen), self.verifier or self.model, variables)


def reason(
    request: Request, prompts: Prompts, verifier: AnyRunnable, variables: dict[str, Any]
) -> Call | Plan[AIMessage]:
    """The calls that answer `request` by the prompts' strategy."""
    messages = prompts.messages(request.messages, variables)
    if prompts.strategy == "single" or prompts.paths == 1:
        settings = {} if prompts.temperature is None else {"temperature": prompts.temperature}
        return request.call(messages, settings, notes={METADATA_KEY: {"strategy": "single", "paths": 1}})
    return _pick_among_paths(request, messages, prompts, verifier)


def pick(strategy: Strategy, answers: Sequence[str | None], confidences: Sequence[float | None]) -> int:
    """The path that a strategy chooses. Where the verifier rated none, the vote decides."""
    if strategy == "vote" or all(confidence is None for confidence in confidences):
        return vote(answers)
    rated = [confidence or 0.0 for confidence in confidences]
    if strategy == "weighted_vote" and any(answers):
        return vote(answers, rated)
    return rated.index(max(rated))


def reply_text(reply: AIMessage) -> str:
    """A reply's text or, where a tool call carries structured output, its arguments."""
    if reply.tool_calls and not reply.text:
        return json.dumps(reply.tool_calls[0]["args"], ensure_ascii=False)
    return str(reply.text)


def _pick_among_paths(
    request: Request, messages: list[BaseMessage], prompts: Prompts, verifier: AnyRunnable
) -> Plan[AIMessage]:
    question = question_text(request.messages)
    path = request.call(messages, {"temperature": prompts.path_temperature}, fresh=True)
    note: dict[str, Any] = {"strategy": prompts.strategy}
    # An agent's turn may be a tool call, which is no answer to compare.
    replies = (yield [path]) if request.has_tools else []
    if replies and replies[0].tool_calls:
        return annotated(replies[0], {METADATA_KEY: {**note, "paths": 1}})
    answers = [prompts.read(question, reply_text(reply)) for reply in replies]
    while len(replies) < prompts.paths and not (prompts.strategy == "vote" and agreed(answers)):
        count = max(1, 2 - len(replies)) if prompts.strategy == "vote" else prompts.paths - len(replies)
        more = yield [path] * count
        replies = [*replies, *more]
        answers += [prompts.read(question, reply_text(reply)) for reply in more]
    confidences: list[float | None] = []
    judging: list[AIMessage] = []
    if prompts.strategy != "vote":
        cases = [(question, reply_text(reply)) for reply in replies]
        judgements, judging = yield from judge(verifier, prompts, cases)
        confidences = [judgement.probability if judgement else None for judgement in judgements]
        note |= {"confidences": confidences, "confidence_from": sorted({j.method for j in judgements if j})}
        if not any(judgements):
            warnings.warn(
                "The verifier gave no readable verdict, so a plain vote chose the answer.", stacklevel=2
            )
    chosen = pick(prompts.strategy, answers, confidences)
    note |= {"paths": len(replies), "answers": answers, "chosen": chosen}
    return with_total_usage(annotated(replies[chosen], {METADATA_KEY: note}), [*replies, *judging])


def _unstreamed(verifier: AnyRunnable) -> AnyRunnable:
    """A streaming graph would stream the verifier too, and some clients then lose the log-probabilities."""

    def whole(model: Any) -> Any:
        return (
            model.model_copy(update={"disable_streaming": True})
            if isinstance(model, BaseChatModel)
            else model
        )

    return map_models(verifier, whole)
