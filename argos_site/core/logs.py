"""Log formatters. Each line carries the id of the originating request, in consumers too."""

import logging
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger import json

request_id = ContextVar("request_id", default="")
trace_logger = logging.getLogger("argos.trace")  # a line per request and per message, under ARGOS_LOG_TRACE


def bind_request_id(value: str) -> AbstractContextManager[object]:
    return request_id.set(value)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request_label = f" {request_id.get()!r}" if request_id.get() else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{request_label}: {record.message}"


class JsonFormatter(json.JsonFormatter):
    # Fields from `extra` are dropped: Django passes the request there, and its path can hold a cart's secret id.
    FIELDS = ("time", "level", "logger", "message", "request_id", "exception")

    def __init__(self) -> None:
        renamed_fields = {"levelname": "level", "name": "logger", "exc_info": "exception"}
        super().__init__(["levelname", "name", "message"], rename_fields=renamed_fields, timestamp="time")

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data |= {"time": log_data["time"].isoformat(timespec="milliseconds"), "request_id": request_id.get()}
        return {name: log_data[name] for name in self.FIELDS if log_data.get(name)}
