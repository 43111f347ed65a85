"""JSON Lines logging. Exception messages are omitted by default: they may contain student data."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

from tellwhy.core.settings import Settings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}


class JsonFormatter(logging.Formatter):
    def __init__(self, error_messages: bool) -> None:
        super().__init__()
        self.error_messages = error_messages

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
            if self.error_messages:
                line["detail"] = str(error)
        return orjson.dumps(line, default=str).decode()


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(settings.log_error_messages))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("tellwhy", "tellwhy_api", "tellwhy_worker"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
