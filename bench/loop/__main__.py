"""Times every stack at its serial ports, from an IMU frame to the goal that answers it."""

import argparse
import gc
import json
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.loop.contenders import FLOOR, NAMES, OURS_AT_500_HZ, RIP, SPLIT, TEXTBOOKS, Run, started
from bench.loop.link_ages import print_link_ages
from bench.loop.wire import write_tagging_controller, write_tagging_policy
from rip_cli import options
from rip_common.errors import EXIT_FAILED, exit_on_error
from rip_common.realtime import CONTROL_PRIORITY, use_ordinary_priority

Figures = dict[str, float]
_COMPARED = {"median": "median_ms", "99th": "p99_ms", "CPU": "cpu_percent"}


def main() -> None:
    parser = argparse.ArgumentParser("rip bench", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=options.positive_number, default=5, metavar="N", help="per run (5)")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="runs each (3)")
    add("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="these stacks")
    add("--rip-flags", default="", metavar="TEXT", help="more flags for rip run")
    add(
        "--soak",
        type=options.positive_number,
        metavar="MINUTES",
        help="instead, balance this long on a busy computer",
    )
    options.add_json(parser)
    arguments = parser.parse_args()
    with exit_on_error(), tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_STATE_HOME": folder, "ORT_DISABLE_TELEMETRY": "1"}
        flags = shlex.split(arguments.rip_flags)
        if arguments.soak:
            from bench.loop.soak import soak  # the others need no browser

            figures = soak(arguments.soak, Path(folder), flags)
            lines = "\n".join(f"{name}: {value}" for name, value in figures.items())
            print(json.dumps(figures) if arguments.json else lines)
            sys.exit(EXIT_FAILED * bool(figures["fell"] or figures["faults"]))
        table = _compare(arguments, Path(folder, "tagging.onnx"), flags)
    print(json.dumps(table) if arguments.json else _as_text(table))
    if RIP in table and not arguments.json:
        print("\nThe readings' ages when the goal reaches the servo, over the mock's real links:")
        print_link_ages(table[RIP]["median_ms"])


def _compare(arguments: argparse.Namespace, policy: Path, flags: list[str]) -> dict[str, Figures]:
    try:
        # Above every stack, so that our clock is not the one that is late; not inherited.
        scheduler = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
        os.sched_setscheduler(0, scheduler, os.sched_param(CONTROL_PRIORITY + 5))
    except PermissionError:
        print("No real-time priority here, so every tail will be longer.", file=sys.stderr)
    gc.disable()
    write_tagging_policy(policy)
    write_tagging_controller(policy.with_suffix(".py"))
    runs: dict[str, list[Run]] = {name: [] for name in arguments.only}
    for number in range(1, arguments.rounds + 1):
        for name, its_runs in runs.items():
            print(f"Round {number} of {arguments.rounds}: {name}", file=sys.stderr)
            with started(name, policy, flags) as contender:
                its_runs.append(contender.measure(max(arguments.seconds, 1)))
    use_ordinary_priority()
    gc.enable()
    return {name: _figures(its_runs) for name, its_runs in runs.items()}


def _figures(runs: list[Run]) -> Figures:
    """Over the frames of all the runs together."""
    waits_ms = np.concatenate([run.waits_s for run in runs]) * 1000
    median, p99, longest = np.percentile(waits_ms, [50, 99, 100], method="nearest")
    return {
        "median_ms": median,
        "p99_ms": p99,
        "max_ms": longest,
        "late_percent": 100 * float(np.mean(waits_ms > runs[0].period_s * 1000)),
        "cpu_percent": statistics.mean(run.cpu_percent for run in runs),
        "memory_mb": max(run.memory_mb for run in runs),
        "resident_mb": max(run.resident_mb for run in runs),
    }


def _as_text(table: dict[str, Figures]) -> str:
    row = (
        "{name:<28}{median_ms:>9.3f} ms{p99_ms:>8.3f} ms{max_ms:>7.1f} ms"
        "{late_percent:>8.2f} %{cpu_percent:>7.1f} %{memory_mb:>7.1f} MB{resident_mb:>7.1f} MB"
    )
    widths = {"median": 40, "99th": 11, "longest": 10, "late": 10, "CPU": 9, "PSS": 10, "RSS": 10}
    lines = ["".join(title.rjust(width) for title, width in widths.items())]
    lines += [row.format(name=name, **figures) for name, figures in table.items()]
    if FLOOR in table:
        lines.append("\nTimes the floor:")
        ours = [name for name in table if name in OURS_AT_500_HZ]
        lines += [_ratios(name, table[name], table[FLOOR]) for name in ours]
    if textbooks := [table[name] for name in TEXTBOOKS if name in table]:
        lines.append("\nTimes lower than the better textbook stack:")
        best = {key: min(each[key] for each in textbooks) for key in _COMPARED.values()}
        lines += [_ratios(name, best, table[name]) for name in (RIP, SPLIT) if name in table]
    return "\n".join(lines)


def _ratios(name: str, above: Figures, below: Figures) -> str:
    ratios = (f"{label} {above[key] / below[key]:.2f}" for label, key in _COMPARED.items())
    return f"{name:<28}{', '.join(ratios)}"


if __name__ == "__main__":
    main()
