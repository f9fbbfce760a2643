"""Errors that are meant for the user."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ERROR_PREFIX = "error: "
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


class RipError(Exception):
    """Its message is one line with the cause and the next step."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Ends the program with one line, and no traceback, on a `RipError` or Ctrl-C."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_EXIT_BROKEN_PIPE)
    except RipError as error:
        print(ERROR_PREFIX + " ".join(str(error).split()), file=sys.stderr, flush=True)
        sys.exit(EXIT_ERROR)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(EXIT_INTERRUPTED)
