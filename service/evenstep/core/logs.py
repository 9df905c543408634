"""One JSON object a line, or plain text on a terminal. No line may hold a user's values or a key."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Formatter(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process
        self._is_terminal = sys.stderr.isatty()

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote the data, so only its type and place are kept.
            frames = traceback.extract_tb(error.__traceback__)
            fields |= {"error": type(error).__name__, "stack": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        level = record.levelname.lower()
        message = record.getMessage().strip()
        if self._is_terminal:
            return " ".join([time[11:19], f"{level:7}", message, *(f"{key}={value}" for key, value in fields.items())])
        line = {"time": time, "level": level, "process": self._process, "pid": record.process, "message": message}
        return json.dumps(line | fields, default=str)


def configure_logging(process: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(process))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("evenstep").setLevel(level.upper())
    logging.captureWarnings(True)
