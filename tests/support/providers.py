"""A loopback server that speaks each provider's wire format, and the real clients pointed at it."""

import json
import ssl
import struct
import threading
import uuid
import zlib
from functools import cache

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from pydantic import BaseModel

from tests.support.server import LoopbackServer, Raw, completion

PROVIDERS = ("openai", "responses", "azure", "compatible", "anthropic", "ollama", "gemini", "bedrock", "hf")
WAYS = ("invoke", "ainvoke", "stream", "astream")
_PLACES = {
    "temperature": ["temperature"],
    "max_tokens": [
        "max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict",
        "maxOutputTokens", "maxTokens",
    ],
    "reasoning_effort": [
        "reasoning_effort", "effort", "think", "thinkingLevel", "thinking_level", "maxReasoningEffort",
    ],
}  # fmt: skip


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Sum(BaseModel):
    """The result."""

    total: int


class Runs(BaseCallbackHandler):
    """Keeps the messages, tags and metadata of each model run."""

    def __init__(self):
        self.started = []

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **_):
        self.started.append({"messages": messages[0], "tags": tags, "metadata": metadata})


async def ask(runnable, way, question="What is 2 + 2?", config=None):
    """The output by one of `WAYS`, with a stream's chunks added up."""
    if way == "invoke":
        return runnable.invoke(question, config)
    if way == "ainvoke":
        return await runnable.ainvoke(question, config)
    if way == "stream":
        first, *rest = runnable.stream(question, config)
    else:
        first, *rest = [chunk async for chunk in runnable.astream(question, config)]
    return sum(rest, first)


def settings_in(body):
    """The portable settings in a request to any provider. Fails if one is there with two values."""
    found = {}
    for key, value in body.items():
        inner = settings_in(value) if isinstance(value, dict) else {}
        inner |= {name: value for name, keys in _PLACES.items() if key in keys and value is not None}
        assert all(found[name] == inner[name] for name in inner.keys() & found.keys()), body
        found |= inner
    return {name: value.lower() if isinstance(value, str) else value for name, value in found.items()}


def refusal(status, message="Scripted failure.", retry_after=None):
    """An error response whose message every client can read."""
    body = {"message": message, "error": {"message": message, "code": status}}
    return Raw(status, json.dumps(body), {"retry-after": retry_after} if retry_after else {})


class ProviderServer(LoopbackServer):
    """`respond` gives a text, a `tool_call` or a `Raw`, and the request's path decides the format."""

    def __init__(self, respond=lambda body: "Answer: 4"):
        super().__init__(respond)
        self._current = current = threading.local()

        class Handler(self.RequestHandlerClass):
            def do_POST(self):  # noqa: N802
                current.path = self.path
                super().do_POST()

        self.RequestHandlerClass = Handler

    @property
    def respond(self):
        return self._formatted

    @respond.setter
    def respond(self, respond):
        self._respond = respond

    def _formatted(self, body):
        reply, path = self._respond(body), self._current.path
        if isinstance(reply, Raw):
            return reply
        if "chat/completions" in path:
            raw = completion(body, reply)
            return Raw(200, raw.body.replace("chatcmpl-1", f"chatcmpl-{uuid.uuid4()}"), raw.headers)
        call = None if isinstance(reply, str) else reply["tool_calls"][0]["function"]
        write = next(write for mark, write in _FORMATS.items() if mark in path)
        return write(reply, call, bool(body.get("stream")) or "stream" in path)

    def model(self, provider, name=None, timeout=None, **kwargs):
        """The provider's real client, with a dummy key and no retries of its own."""
        return getattr(self, f"_{provider}")(name, timeout, kwargs)

    def _openai(self, name, timeout, kwargs):
        return self.openai(name or "gpt-4o-mini", timeout=timeout, **kwargs)

    def _responses(self, name, timeout, kwargs):
        return self._openai(name, timeout, {"use_responses_api": True, **kwargs})

    def _compatible(self, name, timeout, kwargs):
        return self._openai(name or "my-org/my-model", timeout, kwargs)

    def _azure(self, name, timeout, kwargs):
        from langchain_openai import AzureChatOpenAI

        address = {
            "azure_endpoint": self.url,
            "azure_deployment": "mine",
            "api_version": "2025-04-01-preview",
        }
        return AzureChatOpenAI(
            model=name, api_key="dummy", max_retries=0, timeout=timeout, **address, **kwargs
        )

    def _anthropic(self, name, timeout, kwargs):
        from langchain_anthropic import ChatAnthropic

        options = {"base_url": self.url, "api_key": "dummy", "max_retries": 0, "timeout": timeout}
        return ChatAnthropic(model=name or "claude-sonnet-4-6", **options, **kwargs)

    def _ollama(self, name, timeout, kwargs):
        from langchain_ollama import ChatOllama

        client = {"timeout": timeout, "verify": _certificates()}
        return ChatOllama(model=name or "qwen3", base_url=self.url, client_kwargs=client, **kwargs)

    def _gemini(self, name, timeout, kwargs):
        from langchain_google_genai import ChatGoogleGenerativeAI

        options = {"base_url": self.url, "api_key": "dummy", "vertexai": False, "max_retries": 1}
        options["client_args"] = {"verify": _certificates()}
        return ChatGoogleGenerativeAI(model=name or "gemini-3.5-flash", timeout=timeout, **options, **kwargs)

    def _bedrock(self, name, timeout, kwargs):
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        config = Config(retries={"total_max_attempts": 1}, read_timeout=timeout or 60, defaults_mode="legacy")
        client = _aws_session().client("bedrock-runtime", endpoint_url=self.url, config=config)
        name = name or "us.amazon.nova-2-lite-v1:0"
        return ChatBedrockConverse(model=name, client=client, bedrock_client=client, **kwargs)

    def _hf(self, name, timeout, kwargs):
        from langchain_huggingface import ChatHuggingFace, HuggingFaceEndpoint

        llm = HuggingFaceEndpoint(endpoint_url=self.url, huggingfacehub_api_token="dummy")
        llm.client.timeout = timeout
        return ChatHuggingFace(llm=llm, **kwargs)


@cache
def _certificates():
    """Shared, since loading them for each client takes longer than a test."""
    return ssl.create_default_context()


@cache
def _aws_session():
    import boto3

    # With explicit credentials, boto3 looks for no others.
    return boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-east-1")


def _events(events):
    lines = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Raw(200, "".join(lines), {"content-type": "text/event-stream"})


def _responses(text, call, stream):
    if call:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", **call}
        deltas = [
            {"type": "response.output_item.added", "item": {**item, "arguments": ""}},
            {"type": "response.function_call_arguments.delta", "delta": call["arguments"]},
        ]
    else:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        deltas = [
            {"type": "response.output_item.added", "item": {**item, "content": []}},
            {"type": "response.content_part.added", "content_index": 0, "part": {**content[0], "text": ""}},
            {"type": "response.output_text.delta", "content_index": 0, "delta": text, "logprobs": []},
        ]
    schema = {"type": "json_schema", "name": "Sum", "schema": {}}
    form = schema if not call and text.startswith("{") else {"type": "text"}
    response = {
        "id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": 0, "model": "m",
        "status": "completed", "output": [item], "text": {"format": form},
        "usage": {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13},
    }  # fmt: skip
    if not stream:
        return Raw(200, json.dumps(response))
    return _events(
        [
            {"type": "response.created", "response": {**response, "output": [], "status": "in_progress"}},
            *({"output_index": 0, "item_id": item["id"], "sequence_number": 1, **each} for each in deltas),
            {"type": "response.completed", "response": response},
        ]
    )


def _anthropic(text, call, stream):
    if call:
        start = {"type": "tool_use", "id": "call_1", "name": call["name"], "input": {}}
        block = {**start, "input": json.loads(call["arguments"])}
        delta = {"type": "input_json_delta", "partial_json": call["arguments"]}
    else:
        start, block = {"type": "text", "text": ""}, {"type": "text", "text": text}
        delta = {"type": "text_delta", "text": text}
    usage, end = {"input_tokens": 9, "output_tokens": 4}, {"stop_reason": "tool_use" if call else "end_turn"}
    message = {
        "id": f"msg_{uuid.uuid4()}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "usage": usage,
    }
    if not stream:
        return Raw(200, json.dumps({**message, "content": [block], **end}))
    return _events(
        [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]
    )


def _ollama(text, call, stream):
    message = {"role": "assistant", "content": "" if call else text}
    if call:
        message["tool_calls"] = [{"function": {**call, "arguments": json.loads(call["arguments"])}}]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 4}
    return Raw(200, json.dumps({"model": "m", "message": message, **end}) + "\n")


def _gemini(text, call, stream):
    part = (
        {"functionCall": {"name": call["name"], "args": json.loads(call["arguments"])}}
        if call
        else {"text": text}
    )
    response = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 4, "totalTokenCount": 13},
    }
    if stream:
        return Raw(200, f"data: {json.dumps(response)}\n\n", {"content-type": "text/event-stream"})
    return Raw(200, json.dumps(response))


def _bedrock(text, call, stream):
    use = call and {"toolUseId": "call_1", "name": call["name"]}
    end = {"stopReason": "tool_use" if call else "end_turn"}
    totals = {"usage": {"inputTokens": 9, "outputTokens": 4, "totalTokens": 13}, "metrics": {"latencyMs": 1}}
    if not stream:
        block = {"toolUse": {**use, "input": json.loads(call["arguments"])}} if call else {"text": text}
        message = {"role": "assistant", "content": [block]}
        return Raw(200, json.dumps({"output": {"message": message}, **end, **totals}))
    events = {"messageStart": {"role": "assistant"}}
    if call:
        events["contentBlockStart"] = {"contentBlockIndex": 0, "start": {"toolUse": use}}
    delta = {"toolUse": {"input": call["arguments"]}} if call else {"text": text}
    events["contentBlockDelta"] = {"contentBlockIndex": 0, "delta": delta}
    events |= {"contentBlockStop": {"contentBlockIndex": 0}, "messageStop": end, "metadata": totals}
    frames = b"".join(_aws_frame(kind, payload) for kind, payload in events.items())
    return Raw(200, frames, {"content-type": "application/vnd.amazon.eventstream"})


def _aws_frame(kind, payload):
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
        for name, value in {b":message-type": b"event", b":event-type": kind.encode()}.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


_FORMATS = {
    "/responses": _responses,
    "/messages": _anthropic,
    "/api/chat": _ollama,
    "enerateContent": _gemini,
    "/converse": _bedrock,
}
