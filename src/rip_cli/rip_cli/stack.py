"""What `rip demo` and `rip run` share: their options, and running a stack to its end."""

import argparse
import itertools
import json
import math
import signal
import socket
from contextlib import closing

from rip_bringup import wiring
from rip_cli import options
from rip_cli.run_result import RunResult
from rip_cli.supervisor import Supervisor
from rip_cli.terminal import Terminal
from rip_common.discovery import checked_namespace, claim_name
from rip_common.errors import ERROR_PREFIX, RipError
from rip_common.logs import stderr_in_background, write_stderr
from rip_common.run_options import RunOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser, "rig", "policy", "contract", "seconds", "record", "view")
    options.add_json(parser)
    ros = parser.add_argument_group("ROS")
    options.add_run_options(ros, "composed", "namespace", "publish_rate_hz", "network", "only")


def run_stack(
    run: RunOptions,
    *,
    as_json: bool,
    must_balance: bool,
    has_namespace: bool,
    swing_up_within_s: float = math.inf,
) -> int:
    """Prints the run's summary, and returns its exit code."""
    with stderr_in_background(), closing(Terminal()) as terminal:
        namespace, _claim = choose_namespace(run, terminal, is_given=has_namespace)
        stack = wiring.processes(run, supervised=True, auto_lift=swing_up_within_s == math.inf)
        environment = wiring.environment(run)
        supervisor = Supervisor(terminal, swing_up_within_s)
        if not run.has_whole_loop:
            _wait_for_the_rest(run, terminal)
        supervisor.run(stack, namespace, environment)
    signal.setitimer(signal.ITIMER_REAL, 0)
    monitor_died = "monitor" in supervisor.ended_early
    if not (supervisor.verdict or supervisor.figures):
        return _without_a_run(run, as_json=as_json)
    result = RunResult(
        supervisor.verdict, supervisor.figures, run.record, monitor_died, must_balance
    )
    if error := result.summary.get("error"):
        write_stderr(f"{ERROR_PREFIX}{error}\n")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # stdout may be a pipe that nobody reads
    print(json.dumps(result.summary) if as_json else result.text)
    return result.exit_code


def _wait_for_the_rest(run: RunOptions, terminal: Terminal) -> None:
    missing = {"drivers": "the drivers", "policy": "a policy, or a node of your own,"}
    elsewhere = " and ".join(words for part, words in missing.items() if part not in run.parts)
    where = "on the network" if run.network else "on this computer"
    terminal.say(f"Looking for {elsewhere} {where}.")
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
    signal.setitimer(signal.ITIMER_REAL, min(run.seconds, 1e9))


def _without_a_run(run: RunOptions, *, as_json: bool) -> int:
    if run.has_whole_loop:
        raise KeyboardInterrupt  # nothing else ends a stack quietly before its loop has begun
    if "drivers" in run.parts and run.record:
        raise RipError(f"No node commanded the arm, so nothing is recorded in {run.record}.")
    if "drivers" not in run.parts and run.parts & {"policy", "monitor"}:
        raise RipError(
            "The rest of the stack was never heard. Give every part the same --namespace and "
            "ROS_DOMAIN_ID, and on two computers give both --network."
        )
    if as_json:
        print("{}")
    return 0


def choose_namespace(
    run: RunOptions, terminal: Terminal, *, is_given: bool
) -> tuple[str, socket.socket | None]:
    if is_given or run.only:
        name = checked_namespace(run.namespace)
        return f"/{name}", claim_name(name, "stack") if run.parts & {"drivers", "policy"} else None
    # Sharing a namespace would let one stack's policy command the other's servo.
    for namespace in itertools.chain(["/"], (f"/rig{number}" for number in range(2, 100))):
        is_free = all(claim_name(namespace, node) for node in ("policy", "servo"))
        if is_free and (claim := claim_name(namespace, "stack")):
            if namespace != "/":
                terminal.say(f"Another stack is running, so this one is in {namespace}.")
            return namespace, claim
        if not run.use_mock_hardware:
            raise RipError(
                "Another stack is running in /, so a call to /stop would not stop this rig. "
                "End that one first, or give this one a --namespace."
            )
    raise RipError("Too many stacks are running. Stop some.")
