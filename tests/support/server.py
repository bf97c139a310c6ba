"""A loopback server that speaks OpenAI's chat API and keeps every request."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_openai import ChatOpenAI


@dataclass
class Raw:
    """A response as it goes on the wire. Status 0 drops the connection."""

    status: int
    body: str | bytes = "{}"
    headers: dict = field(default_factory=dict)


def error(status, message="scripted failure", code=None, **headers):
    body = json.dumps({"error": {"message": message, "type": "error", "code": code}})
    return Raw(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"id": "call_1", "type": "function", "function": function, "index": 0}],
    }


def prompt_of(body):
    """The text of the last user message."""
    content = next(m["content"] for m in reversed(body["messages"]) if m["role"] == "user")
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def completion(body, reply):
    """`reply` is a text, or the fields of a message, with `logprobs` and `finish_reason` if wanted."""
    message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
    ending = {
        "finish_reason": message.pop("finish_reason", "stop"),
        "logprobs": message.pop("logprobs", None),
    }
    sent, received = len(json.dumps(body["messages"]).split()), len((message["content"] or "").split()) + 1
    usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
    head = {"id": "chatcmpl-1", "model": body.get("model"), "created": 0}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, **ending}
        return Raw(
            200, json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        )
    text = message["content"] or ""
    deltas = [{**message, "content": text[:3]}, {"content": text[3:]}]
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{"choices": [{"index": 0, "delta": {}, **ending}]}, {"choices": [], "usage": usage}]
    lines = [json.dumps({**head, "object": "chat.completion.chunk", **event}) for event in events] + [
        "[DONE]"
    ]
    return Raw(200, "".join(f"data: {line}\n\n" for line in lines), {"content-type": "text/event-stream"})


class LoopbackServer(ThreadingHTTPServer):
    """Set `respond` to a function from a request's JSON body to a reply, or to a `Raw` response."""

    request_queue_size = 128

    def __init__(self, respond=lambda body: "Answer: 4"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Killed clients leave broken pipes."""

    def openai(self, model="test-model", **kwargs):
        options = {"api_key": "dummy", "max_retries": 0, "stream_usage": True, **kwargs}
        return ChatOpenAI(model=model, base_url=f"{self.url}/v1", **options)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        reply = self.server.respond(body)
        raw = reply if isinstance(reply, Raw) else completion(body, reply)
        if raw.status == 0:
            return
        data = raw.body.encode() if isinstance(raw.body, str) else raw.body
        self.send_response(raw.status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(data),
            **raw.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
