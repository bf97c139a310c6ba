"""OpenAI's chat completions, answered by a LangChain chat model."""

import json

from langchain_core.language_models import BaseChatModel

from benchmarks.race.ledger import Json
from langchain_adareason.errors import UsageError

_SETTINGS = {"temperature", "top_p", "max_tokens", "seed", "stop", "logprobs", "top_logprobs"}
_PROBABILITIES = {"logprobs": True, "top_logprobs": 20}
"""The most that OpenAI gives."""


def read_request(body: Json) -> Json:
    """What decides the reply, spelled one way, so that clients share what is remembered.

    Every reply gets its probabilities, which the ledger adds up.
    """
    request = {
        "max_tokens" if name == "max_completion_tokens" else name: value
        for name, value in body.items()
        if name != "model" and value is not None and value is not False
    }
    if unknown := request.keys() - {"messages", "response_format", *_SETTINGS}:
        raise UsageError(f"Unsupported parameter: {min(unknown)!r}.")
    if not request.get("messages"):
        raise UsageError("Missing required parameter: 'messages'.")
    if "response_format" in request and "json_schema" not in request["response_format"]:
        raise UsageError("Unsupported value: 'response_format' must have a JSON schema.")
    return {**request, "temperature": float(request.get("temperature", 0)), **_PROBABILITIES}


def as_asked(body: Json, reply: Json) -> Json:
    """A client is sent only the probabilities that it asked for."""
    choice, most = reply["choices"][0], body.get("top_logprobs") or 0
    if found := choice["logprobs"] if body.get("logprobs") else None:
        found = {
            "content": [{**each, "top_logprobs": each["top_logprobs"][:most]} for each in found["content"]]
        }
    return {**reply, "choices": [{**choice, "logprobs": found}]}


def complete(model: BaseChatModel, request: Json) -> Json:
    settings = {name: request[name] for name in _SETTINGS & request.keys()}
    if "response_format" in request:
        # The local model enforces a schema only on a tool's arguments.
        tool = {"name": "reply", "parameters": request["response_format"]["json_schema"]["schema"]}
        reply = model.bind_tools([tool], tool_choice="any").invoke(request["messages"], **settings)
        text = "".join(json.dumps(call["args"], ensure_ascii=False) for call in reply.tool_calls)
    else:
        reply = model.invoke(request["messages"], **settings)
        text = str(reply.text)
    metadata, usage = reply.response_metadata, reply.usage_metadata
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": metadata.get("finish_reason", "stop"),
        "logprobs": metadata.get("logprobs"),
    }
    return {
        "id": reply.id,
        "object": "chat.completion",
        "created": 0,
        "model": metadata.get("model_name", ""),
        "choices": [choice],
        "usage": {
            "prompt_tokens": usage["input_tokens"],
            "completion_tokens": usage["output_tokens"],
            "total_tokens": usage["total_tokens"],
        },
    }
