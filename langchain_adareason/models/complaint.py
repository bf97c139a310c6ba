"""What a provider said about a failed request, read from whichever client's error."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self

from pydantic import BaseModel

# An error in a stream, or in the body of a 200, has a name in place of a status.
_STATUS_BY_NAME = {
    "server_error": 500,
    "api_error": 500,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "serviceUnavailableException": 503,
    "overloaded_error": 529,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "throttlingException": 429,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "validationException": 400,
}


@dataclass(frozen=True, slots=True)
class Complaint:
    """The parts of an error response. Each is empty where the client kept none."""

    http_status: int | None
    headers: Mapping[str, str]
    body: Mapping[str, Any]
    """The error object itself, without the envelope around it."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        # Ollama's error keeps no response, and hides the error that does.
        responses = [_response(each) for each in [*causes(error), *causes(error.__context__)]]
        statuses = (
            getattr(holder, name, None)
            for each in causes(error)
            for holder, name in ((each, "status_code"), (_response(each), "status_code"), (each, "code"))
        )
        return cls(
            max((status for status in statuses if isinstance(status, int)), default=None),
            next(filter(None, (getattr(response, "headers", None) for response in responses)), {}),
            next(filter(None, map(_body, causes(error))), {}),
        )

    @property
    def status(self) -> int | None:
        """The HTTP status or, after a 200, the one that the body stands for."""
        code = str(self.body.get("code"))
        named = (_STATUS_BY_NAME.get(name) for name in self.codes)
        statuses = (self.http_status, int(code) if code.isdecimal() else None, *named)
        return next((status for status in statuses if status and status >= HTTPStatus.BAD_REQUEST), None)

    @property
    def codes(self) -> list[str]:
        """The provider's own names for the error."""
        details = self.body.get("details")
        reasons = (
            [d.get("reason") for d in details if isinstance(d, dict)] if isinstance(details, list) else []
        )
        names = (self.body.get("code"), self.body.get("type"), *reasons)
        return [name for name in names if isinstance(name, str)]

    @property
    def message(self) -> str:
        return str(self.body.get("message") or "")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, and those that it was raised from."""
    while error is not None:
        yield error
        error = error.__cause__


@dataclass(frozen=True, slots=True)
class _BotoResponse:
    status_code: int | None
    headers: Mapping[str, str] | None
    error: Mapping[str, Any]

    def json(self) -> dict[str, Any]:
        return {name.lower(): value for name, value in self.error.items()}


def _response(error: BaseException) -> Any:
    if not isinstance(response := getattr(error, "response", None), dict):
        return response
    about = response.get("ResponseMetadata", {})
    return _BotoResponse(about.get("HTTPStatusCode"), about.get("HTTPHeaders"), response.get("Error", {}))


def _body(error: BaseException) -> Mapping[str, Any]:
    # ChatOpenAI raises the error object of a 200 as the argument of a ValueError.
    candidates = [getattr(error, "body", None), getattr(error, "details", None), *error.args[:1]]
    # An aiohttp response would have to be awaited.
    if hasattr(response := _response(error), "status_code"):
        with contextlib.suppress(Exception):
            candidates.append(response.json())
    for candidate in candidates:
        body = candidate.model_dump(warnings=False) if isinstance(candidate, BaseModel) else candidate
        if isinstance(body, dict):
            return inner if isinstance(inner := body.get("error"), dict) else body
    return {}
