"""Starts the page's server, once its packages are there."""

import os
import sys

from rip_common import extras
from rip_common.errors import RipError
from rip_common.logs import write_stderr
from rip_common.realtime import give_way_to_ports

_NICENESS = 10


def main() -> None:
    os.nice(_NICENESS)
    give_way_to_ports()
    try:
        extras.require("page", needed_by="The live page")
    except RipError as error:  # only a warning, since the stack goes on
        write_stderr(f"warning: {error}\n")
        sys.exit(1)

    from rip_telemetry.view import server

    server.main()


if __name__ == "__main__":
    main()
