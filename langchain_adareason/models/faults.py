"""Telling a provider's failures apart, whichever client raised them."""

import re
import traceback
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from http import HTTPStatus

from langchain_core import exceptions
from langchain_core.messages import AIMessage
from pydantic import ValidationError

from langchain_adareason.errors import AdaReasonError, UsageError
from langchain_adareason.models.complaint import Complaint, causes
from langchain_adareason.models.redaction import redacted

# Groq answers 498 when it has no capacity just now, and Bedrock 424 when the model fails on one request.
_TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS, 498}
_REJECTED_STATUSES = {HTTPStatus.BAD_REQUEST, 413, HTTPStatus.UNPROCESSABLE_ENTITY, 424}
# These come as a 400 or a 429, though every later request would fail too.
_ACCOUNT_CODES = {"insufficient_quota", "billing_hard_limit_reached", "API_KEY_INVALID"}
_ACCOUNT_OPENINGS = ("Your credit balance is too low", "API key not valid", "API key expired")
_TRANSIENT_WORDING = re.compile(r"(?:Error code: |HTTP )?(?:429|50[0234])\b")
_TOO_LONG = re.compile(r"maximum context length|context_length_exceeded")
_GEMINI_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
_NUMBER = re.compile(r"\d+(\.\d+)?")
# By name, so that no provider's package has to be imported.
_NETWORK_ERROR = re.compile(r"Timeout|Connection|TransportError|ProtocolError|ChunkedEncoding")
_REJECTED_ERROR = re.compile(r"ContextOverflow|ModelRefusal|ModelInvalidRequest|ContentFilterFinishReason")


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


class WithheldReplyError(Exception):
    """The provider answered 200, and ended or held back the reply itself."""

    def __init__(self, reason: str, fault: Fault) -> None:
        super().__init__(f"The provider ended the reply with {reason!r}.")
        self.fault = fault


def require_finished(reply: AIMessage) -> None:
    """Raise unless the model, or the token limit, ended `reply`."""
    about = reply.response_metadata
    reason = str(about.get("finish_reason"))
    if reason in {"error", "failed", "insufficient_system_resource"}:
        raise WithheldReplyError(reason, Fault.TRANSIENT)
    if {reason, about.get("normalized_finish_reason")} & {"content_filter", "refusal"}:
        raise WithheldReplyError(reason, Fault.REJECTED)
    if not reply.content and (blocked := (about.get("prompt_feedback") or {}).get("block_reason")):
        raise WithheldReplyError(str(blocked), Fault.REJECTED)


def classify(error: BaseException) -> Fault:
    """The kind of `error`, judged by it and by the errors that it wraps."""
    if isinstance(error, AdaReasonError):
        return Fault.FATAL
    complaint = Complaint.of(error)
    fault = _by_body(complaint) or next(filter(None, map(_by_class, causes(error))), None)
    if fault := fault or _by_status(complaint.status):
        return fault
    if complaint.http_status == HTTPStatus.OK or any(map(_found_no_reply, causes(error))):
        return Fault.REJECTED
    return _by_wording(error)


def _by_body(complaint: Complaint) -> Fault | None:
    """Classify errors whose status misleads. Only a message's opening counts, as it may quote the request."""
    status, message = complaint.status, complaint.message
    if _ACCOUNT_CODES & {*complaint.codes} or message.startswith(_ACCOUNT_OPENINGS):
        return Fault.FATAL
    if status == HTTPStatus.TOO_MANY_REQUESTS and "insufficient_quota" in message:
        return Fault.FATAL  # A proxy has put the code into its own message.
    if status == HTTPStatus.TOO_MANY_REQUESTS and message.startswith("Request too large"):
        return Fault.REJECTED  # OpenAI gives it the code of any other rate limit.
    if status == HTTPStatus.PAYMENT_REQUIRED and "retry-after" in complaint.headers:
        return Fault.TRANSIENT
    if status == HTTPStatus.FORBIDDEN and "flagged_input" in (complaint.body.get("metadata") or ()):
        return Fault.REJECTED
    return None


def _by_class(error: BaseException) -> Fault | None:
    if isinstance(error, WithheldReplyError):
        return error.fault
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if _REJECTED_ERROR.search(names):
        return Fault.REJECTED
    invalid_reply = isinstance(error, ValidationError) and not is_bad_argument(error)
    if invalid_reply or isinstance(error, exceptions.OutputParserException) or "LengthFinishReason" in names:
        return Fault.UNPARSABLE
    return Fault.TRANSIENT if getattr(error, "is_retryable", False) or _NETWORK_ERROR.search(names) else None


def _by_status(status: int | None) -> Fault | None:
    if status is None:
        return None
    if status in _TRANSIENT_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Fault.TRANSIENT
    return Fault.REJECTED if status in _REJECTED_STATUSES else Fault.FATAL


def _found_no_reply(error: BaseException) -> bool:
    """A 200 without a reply in it gives a built-in error, known only by where LangChain raised it."""
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
        is_in_base = frame.f_globals.get("__name__") == "langchain_core.language_models.chat_models"
        is_reading = frame.f_code.co_name in {"_create_chat_result", "generate_from_stream"}
        return is_reading or (is_in_base and isinstance(error, IndexError))
    return False


def _by_wording(error: BaseException) -> Fault:
    """Classify a custom model's plain exception. An unknown one may be a bug, so nothing more is spent on it."""
    if "RateLimit" in type(error).__name__ or _TRANSIENT_WORDING.match(str(error)):
        return Fault.FATAL if "insufficient_quota" in str(error) else Fault.TRANSIENT
    return Fault.REJECTED if _TOO_LONG.search(str(error)) else Fault.FATAL


class SettingRefusedError(UsageError):
    """The local model raises this, so that a policy can ask again without the setting."""


def is_bad_argument(error: BaseException) -> bool:
    """Whether a client may have raised `error` over an argument, before sending anything."""
    if isinstance(error, ValidationError):
        # Gemini's request types, as against the user's schema for the reply.
        return error.title in {"GenerateContentConfig", "GenerationConfig", "ThinkingConfig"}
    return type(error) in {TypeError, ValueError, SettingRefusedError} and not Complaint.of(error).body


def retry_after(error: BaseException) -> float | None:
    """The seconds that the provider asked us to wait, if it did."""
    headers = Complaint.of(error).headers
    if _NUMBER.fullmatch(value := headers.get("retry-after-ms", "")):
        return float(value) / 1000
    if _NUMBER.fullmatch(value := headers.get("retry-after", "")):
        return float(value)
    try:
        return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return float(delay[1]) if (delay := _GEMINI_DELAY.search(str(error))) else None


def sends_behind(error: BaseException, max_retries: int | None) -> int:
    """How often a client with this setting sent a request before it gave up with `error`."""
    for cause in causes(error):
        held = vars(cause)  # The `request` of an httpx error is a property that may raise.
        if count := getattr(held.get("request"), "headers", {}).get("x-stainless-retry-count"):
            return int(count) + 1
        if isinstance(response := held.get("response"), dict):
            return int(response.get("ResponseMetadata", {}).get("RetryAttempts", 0)) + 1
        if type(cause).__module__.startswith(("google.genai", "langchain_google_genai")):
            return max_retries or 1  # It leaves no count, and its setting includes the first send.
    return 1


def unparsed_reply(error: BaseException) -> AIMessage:
    """Recover enough of a reply that the client could not parse to tell what it cost."""
    if usage := getattr(getattr(error, "completion", None), "usage", None):
        counts = {"input_tokens": usage.prompt_tokens or 0, "output_tokens": usage.completion_tokens or 0}
        return AIMessage("", usage_metadata={**counts, "total_tokens": usage.total_tokens or 0})
    if isinstance(error, ValidationError):
        return AIMessage(str(error.errors()[0]["input"] or ""))
    return AIMessage(str(getattr(error, "llm_output", None) or ""))


def describe(error: BaseException) -> str:
    """The error on one line, without any API key."""
    return f"{type(error).__name__}: {' '.join(redacted(str(error), error).split()):.400}"
