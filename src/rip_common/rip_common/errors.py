"""Errors that are meant for the user."""

import errno
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from rip_common.logs import write_stderr

ERROR_PREFIX = "error: "
EXIT_FAILED = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141
_CANNOT_PRINT = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


class RipError(Exception):
    """An error for the user: one line with the cause and the next step."""


@contextmanager
def exit_on_error(*, as_json: bool = False) -> Iterator[None]:
    """Ends the program with one line, and no traceback, on a `RipError` or Ctrl-C."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        _exit(_EXIT_BROKEN_PIPE)
    except OSError as error:
        if error.errno not in _CANNOT_PRINT or error.filename:
            raise
        write_stderr(
            f"{ERROR_PREFIX}Cannot write the output: {error.strerror}. Send it elsewhere.\n"
        )
        _exit(EXIT_ERROR)
    except RipError as error:
        message = " ".join(str(error).split())
        write_stderr(f"{ERROR_PREFIX}{message}\n")
        _exit(EXIT_ERROR, message * as_json)
    except KeyboardInterrupt:
        write_stderr("\nInterrupted.\n")
        _exit(EXIT_INTERRUPTED, "Interrupted." * as_json)


def _exit(code: int, json_error: str = "") -> NoReturn:
    if json_error:
        with suppress(OSError):
            print(json.dumps({"error": json_error}))
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
