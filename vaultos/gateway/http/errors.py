"""Errors as HTTP responses, in OpenAI's format."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos.agent.model import ModelError
from vaultos.config import Config
from vaultos.errors import Conflict, EditRefused, Forbidden, NotFound, UsageError, VaultosError
from vaultos.runtime.failures import explain

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_KINDS = (
    (Conflict, 409, "conflict"),
    (UsageError | EditRefused, 400, "invalid_request"),
    (Forbidden, 403, "forbidden"),
    (NotFound, 404, "not_found"),
)
_MODEL_FAILURES = {
    "rate_limit": (429, "rate_limit_exceeded"),
    "overflow": (400, "context_length_exceeded"),
}
# The model has been retried already, and a client's own retry would run the tools again.
_NO_RETRY = {"x-should-retry": "false"}


class HttpError(VaultosError):
    """An error with the status, code and headers of its response."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    def body(self) -> dict[str, Any]:
        other = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, other)
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": None, "code": self.code}}

    def response(self) -> Response:
        return JSONResponse(self.body(), self.status, self.headers)


def as_http_error(error: BaseException, config: Config) -> HttpError:
    """Convert any exception to an HttpError, with no secret in its message."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "invalid_request"
        return HttpError(error.status_code, code, error.detail, error.headers)
    if isinstance(error, ModelError):
        status, code = _MODEL_FAILURES.get(error.kind, (502, f"model_{error.kind}"))
    else:
        known = ((status, code) for kind, status, code in _KINDS if isinstance(error, kind))
        status, code = next(known, (500, "server_error"))
    return HttpError(status, code, config.redact(explain(error)), _NO_RETRY)


async def json_object(request: Request) -> dict[str, Any]:
    try:
        values = json.loads(await request.body())
        # Half a surrogate pair is valid JSON, but no file can hold it.
        values = json.loads(json.dumps(values, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(values, dict):
        raise UsageError("The body must be a JSON object.")
    return values
