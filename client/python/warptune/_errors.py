"""Exceptions, one for each gRPC status that a caller may want to tell apart."""

import enum


class Code(enum.IntEnum):
    """gRPC's status codes."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """Every failure that warptune reports. The message names the cause and, where there is one, the remedy."""

    code: Code = Code.UNKNOWN


class CancelledError(Error):
    """The job was cancelled."""

    code = Code.CANCELLED


class InvalidArgumentError(Error, ValueError):
    """A problem is malformed, or a launch's arguments do not match its signature."""

    code = Code.INVALID_ARGUMENT


class DeadlineExceededError(Error, TimeoutError):
    """The job did not end in time, or the server did not answer."""

    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error, LookupError):
    """Something that the call names does not exist."""

    code = Code.NOT_FOUND


class PermissionDeniedError(Error, PermissionError):
    """The token's role, or the server's settings, do not allow the call."""

    code = Code.PERMISSION_DENIED


class UnauthenticatedError(Error, PermissionError):
    """The server needs a token, or does not know this one."""

    code = Code.UNAUTHENTICATED


class ResourceExhaustedError(Error):
    """Memory or disk space ran out, or the queue is full."""

    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    """The machine lacks something that the call needs, such as a GPU or its driver."""

    code = Code.FAILED_PRECONDITION


class UnavailableError(Error, ConnectionError):
    """No server answers."""

    code = Code.UNAVAILABLE


_BY_CODE: dict[int, type[Error]] = {kind.code: kind for kind in Error.__subclasses__()}


def error_for(code: int, message: str) -> Error:
    """The exception for a gRPC status."""
    error = _BY_CODE.get(code, Error)(message)
    error.code = Code(code)
    return error
