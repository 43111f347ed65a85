"""Maps an exception to the cause that a failed request or job reports."""

import sqlite3

from sqlalchemy import exc

from tellwhy.core.errors import DatabaseUnavailableError, DiskFullError, TellwhyError

# obstore and Polars report ENOSPC and EDQUOT only as text.
_DISK_FULL_MESSAGES = ("No space left on device", "Disk quota exceeded")
# SQLITE_IOERR_SHMSIZE is a failure to extend the write-ahead log's index.
_SQLITE_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
_POSTGRESQL_DISK_FULL_STATE = "53100"


def classify_error(error: Exception) -> TellwhyError | None:
    """Return the error to show the user, or None if `error` is unexpected and should be logged."""
    if isinstance(error, TellwhyError):
        return error
    driver_error = error.orig if isinstance(error, exc.DBAPIError) else error
    sqlite_code = getattr(driver_error, "sqlite_errorcode", None)
    if (
        sqlite_code in _SQLITE_DISK_FULL_CODES
        or getattr(driver_error, "sqlstate", None) == _POSTGRESQL_DISK_FULL_STATE
        or any(message in str(driver_error) for message in _DISK_FULL_MESSAGES)
    ):
        return DiskFullError(
            "The server's disk is full, and nothing was stored. Free some space, and try again."
        )
    # SQLite raises OperationalError for an invalid statement too, which no retry can fix.
    is_operational = isinstance(error, exc.OperationalError | sqlite3.OperationalError)
    is_outage = is_operational and sqlite_code != sqlite3.SQLITE_ERROR
    if is_outage or isinstance(error, exc.TimeoutError):
        return DatabaseUnavailableError("The database is unavailable. Retry in a few seconds.")
    return None
