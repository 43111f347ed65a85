"""Errors that a user can resolve. Each message names the cause and the fix."""


class TellwhyError(Exception):
    """Reported as a problem document or as a failed job's error, and never logged."""

    status = 400


class UnauthorizedError(TellwhyError):
    status = 401


class ForbiddenError(TellwhyError):
    status = 403


class NotFoundError(TellwhyError):
    status = 404


class ConflictError(TellwhyError):
    status = 409


class TooLargeError(TellwhyError):
    status = 413


class InvalidInputError(TellwhyError):
    status = 422


class RateLimitError(TellwhyError):
    status = 429


class UnavailableError(TellwhyError):
    status = 503


class DatabaseUnavailableError(UnavailableError):
    pass


class DiskFullError(TellwhyError):
    status = 507
