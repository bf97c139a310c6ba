"""Telling a provider's failures apart, whichever client raised them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from http import HTTPStatus
from typing import Any

from langchain_core import exceptions
from langchain_core.messages import AIMessage
from pydantic import ValidationError

from langchain_adareason.errors import AdaReasonError

_TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS}
# Bedrock answers 424 when the model fails on one request.
_REJECTED_STATUSES = {HTTPStatus.BAD_REQUEST, 413, HTTPStatus.UNPROCESSABLE_ENTITY, 424}
# Gemini and Anthropic report these as 400 and OpenAI as 429, though every later request would fail too.
_ACCOUNT_PROBLEM = re.compile(
    r"API key not valid|API key expired|credit balance is too low|insufficient_quota"
)
_TRANSIENT_WORDING = re.compile(r"(?:Error code: |HTTP )?(?:429|50[0234])\b")
_TOO_LONG = re.compile(r"maximum context length|context_length_exceeded")
_GEMINI_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
# By name, so that no provider's package has to be imported.
_NETWORK_ERROR = re.compile(r"Timeout|Connection|TransportError|ProtocolError|ChunkedEncoding")
_REJECTED_ERRORS = (
    exceptions.ContextOverflowError,
    exceptions.ModelRefusalError,
    exceptions.ModelInvalidRequestError,
)


class Fault(Enum):
    """What to do about a failed call."""

    TRANSIENT = auto()
    """Send it again."""
    REJECTED = auto()
    """This request will never pass, but others may."""
    UNPARSABLE = auto()
    """The model replied, and the client could not parse the reply."""
    FATAL = auto()
    """No request will pass until someone acts, as after a 401."""


def classify(error: BaseException) -> Fault:
    """The kind of `error`, judged by it and by the errors that it wraps."""
    if isinstance(error, AdaReasonError) or _ACCOUNT_PROBLEM.search(str(error)):
        return Fault.FATAL
    return next(filter(None, map(_classify_one, _causes(error))), None) or _by_wording(error)


def _by_wording(error: BaseException) -> Fault:
    """For a custom model's plain exceptions. An unknown error may be a bug, so nothing more is spent on it."""
    if "RateLimit" in type(error).__name__ or _TRANSIENT_WORDING.match(str(error)):
        return Fault.TRANSIENT
    return Fault.REJECTED if _TOO_LONG.search(str(error)) else Fault.FATAL


def _classify_one(error: BaseException) -> Fault | None:
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if isinstance(error, _REJECTED_ERRORS) or "ContentFilterFinishReason" in names:
        return Fault.REJECTED
    invalid_reply = isinstance(error, ValidationError) and not is_bad_argument(error)
    if invalid_reply or isinstance(error, exceptions.OutputParserException) or "LengthFinishReason" in names:
        return Fault.UNPARSABLE
    if getattr(error, "is_retryable", False) or _NETWORK_ERROR.search(names):
        return Fault.TRANSIENT
    if (status := _status(error)) is None:
        return None
    if status in _TRANSIENT_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Fault.TRANSIENT
    return Fault.REJECTED if status in _REJECTED_STATUSES else Fault.FATAL


def is_bad_argument(error: BaseException) -> bool:
    """Whether a client may have raised `error` over an argument, before sending anything."""
    if isinstance(error, ValidationError):
        # Gemini's request types, as against the user's schema for the reply.
        return error.title in {"GenerateContentConfig", "GenerationConfig", "ThinkingConfig"}
    return type(error) in {TypeError, ValueError}


def retry_after(error: BaseException) -> float | None:
    """The seconds that the provider asked us to wait, if it did."""
    # Ollama's error keeps no response, and hides the error that does.
    for cause in [*_causes(error), *_causes(error.__context__)]:
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or _boto(cause).get("HTTPHeaders")
        if value := (headers or {}).get("retry-after"):
            if re.fullmatch(r"\d+(\.\d+)?", value):
                return float(value)
            try:
                return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
            except (TypeError, ValueError):
                return None
    return float(delay[1]) if (delay := _GEMINI_DELAY.search(str(error))) else None


def unparsed_reply(error: BaseException) -> AIMessage:
    """As much of a reply that the client could not parse as tells what it cost."""
    if usage := getattr(getattr(error, "completion", None), "usage", None):
        counts = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
        return AIMessage("", usage_metadata={**counts, "total_tokens": usage.total_tokens})
    if isinstance(error, ValidationError):
        return AIMessage(str(error.errors()[0]["input"] or ""))
    return AIMessage(str(getattr(error, "llm_output", None) or ""))


def describe(error: BaseException) -> str:
    """The error on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _boto(error: BaseException) -> dict[str, Any]:
    response = getattr(error, "response", None)
    return dict(response.get("ResponseMetadata", {})) if isinstance(response, dict) else {}


def _status(error: BaseException) -> int | None:
    candidates = (
        getattr(error, "status_code", None),
        getattr(getattr(error, "response", None), "status_code", None),
        getattr(error, "code", None),
        _boto(error).get("HTTPStatusCode"),
    )
    return next(
        (code for code in candidates if isinstance(code, int) and code >= HTTPStatus.BAD_REQUEST), None
    )
