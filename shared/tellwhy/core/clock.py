"""The only source of the current time. Tests can offset it in every process."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

# Names a file with the seconds to add to the system time. It is read on each call, so a test can
# move the clock of a running server and its workers.
OFFSET_FILE_VARIABLE = "TELLWHY_CLOCK_OFFSET_FILE"


def get_offset_seconds() -> float:
    offset_file = os.environ.get(OFFSET_FILE_VARIABLE)
    return float(Path(offset_file).read_text()) if offset_file else 0.0


def get_timestamp() -> float:
    """Return the current time in seconds since the Unix epoch."""
    return time.time() + get_offset_seconds()


def get_utc_now() -> datetime:
    return datetime.fromtimestamp(get_timestamp(), UTC)
