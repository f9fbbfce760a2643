"""Log lines for people: plain text on stderr."""

import atexit
import logging
import queue
from logging.handlers import QueueHandler, QueueListener

# ROS would also leave an empty log file for each process, and fail where it could not.
NO_ROS_LOG_FILES = ("--ros-args", "--disable-external-lib-logs")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + super().format(record)


def log_to_stderr(*, in_background: bool = False) -> None:
    """`in_background` keeps a stalled terminal or pipe from holding up the thread that logs."""
    handler: logging.Handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    if in_background:
        records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        listener = QueueListener(records, handler)
        listener.start()
        atexit.register(listener.stop)
        handler = QueueHandler(records)
    handler.addFilter(lambda record: record.name.startswith(("rip_", "__main__", "bench")))
    logging.getLogger().handlers = [handler]
    logging.getLogger().setLevel(logging.INFO)
