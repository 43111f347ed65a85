"""Sets the clock that `tellwhy.core.clock` reads."""

import time


def set_clock(offset_file, current_time):
    """Make the processes that read `offset_file` continue from the aware `current_time`."""
    temporary_file = offset_file.with_suffix(".tmp")
    temporary_file.write_text(str(current_time.timestamp() - time.time()))
    temporary_file.replace(offset_file)
