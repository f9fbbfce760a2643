"""Say what a recording shows, and why the pole fell.

It prints findings in plain words. --out FILE.html adds one self-contained page with zoomable
plots, and --out FILE.csv writes a row for each tick.
A recording is a folder made by --record, or one that was saved after a fall or a fault.
"""

import argparse
import json
import logging
from pathlib import Path

from rip_cli import options
from rip_common.errors import RipError

log = logging.getLogger(__name__)

_SUFFIXES = (".html", ".htm", ".csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="a recording's folder")
    parser.add_argument(
        "other", type=Path, nargs="?", metavar="OTHER", help="a second recording, to compare with"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write a page (.html), or the ticks (.csv), here"
    )
    parser.add_argument(
        "--policy", type=Path, metavar="FILE", help="replay the readings through this policy"
    )
    options.add_contract(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from rip_common.output_paths import check_output_path, require_suffix
    from rip_lab.recording.spreadsheet import write_csv
    from rip_lab.report.document import Report, write_report

    out = arguments.out
    wants_ticks = bool(out) and out.suffix.lower() == ".csv"
    if out:
        check_output_path(out, *_SUFFIXES)
        require_suffix(out, ".html", ".csv")
    if wants_ticks and arguments.other:
        raise RipError("A CSV file holds one recording. Write each with a command of its own.")
    if arguments.contract and not arguments.policy:
        raise RipError("--contract describes the policy to replay. Add --policy.")
    paths = filter(None, (arguments.recording, arguments.other))
    reports = [
        Report.of(path, arguments.policy, arguments.contract, observations=wants_ticks)
        for path in paths
    ]
    if wants_ticks:
        write_csv(reports[0].run.recording, out)
    elif out:
        write_report(out, reports)
    if arguments.json:
        first, *others = (report.as_json() for report in reports)
        print(json.dumps(first | {"other": others[0]} if others else first))
    else:
        print("\n\n".join(report.as_text() for report in reports), flush=True)
    log.info(f"Wrote {out}." if out else "For the plots, add --out report.html.")
    return 0
