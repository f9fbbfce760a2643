"""Supervises an environment's stack, apart from the caller's signals, threads and debugger.

Its arguments are the descriptor of the caller's socket, and the `EnvOptions` as JSON.
"""

import sys
from dataclasses import replace
from typing import Any

from rip_bringup import wiring
from rip_cli.stack import choose_namespace
from rip_cli.supervisor import Supervisor
from rip_cli.terminal import Terminal
from rip_common.errors import EXIT_ERROR, RipError
from rip_common.logs import stderr_in_background
from rip_common.signals import State
from rip_gym.channel import Channel, Reply
from rip_gym.options import EnvOptions, in_python_terms

_STATES = tuple(f"{state.label.capitalize()}: " for state in State)


class _LoopProcess(wiring.Process):
    @property
    def module(self) -> str:
        return "rip_gym.node"


class _QuietTerminal(Terminal):
    """The terminal is the caller's, who hears of each episode from the environment."""

    def say(self, line: str) -> None:
        if not line.startswith(_STATES):
            super().say(line)

    def show_status(self, summary: dict[str, Any]) -> None:
        pass


def _for_a_caller(process: wiring.Process, channel: Channel, options_json: str) -> wiring.Process:
    if process.executable == "composed":
        ours: dict[str, wiring.Parameter] = {"options": options_json, "channel": channel.fileno()}
        return _LoopProcess(process.executable, process.parameters | ours, (channel.fileno(),))
    if process.executable == "monitor":  # a learner's falls would push every other clip out
        return replace(process, parameters=process.parameters | {"saves_falls": False})
    return process


def _run(channel: Channel, options_json: str) -> None:
    options, terminal = EnvOptions.model_validate_json(options_json), _QuietTerminal()
    run = options.run_options()
    namespace, _claim = choose_namespace(run, terminal, is_given=options.namespace is not None)
    stack = [
        _for_a_caller(each, channel, options_json)
        for each in wiring.processes(run, supervised=True, auto_lift=False)
    ]
    supervisor = Supervisor(terminal)
    supervisor.run(stack, namespace, wiring.environment(run))
    if run.record and "monitor" in supervisor.ended_early:
        raise RipError(f"The recording in {run.record} is not whole: its process ended early.")
    if problem := supervisor.figures.get("recording_problem"):
        raise RipError(problem)


def main() -> int:
    channel = Channel(int(sys.argv[1]))
    with stderr_in_background():
        try:
            _run(channel, sys.argv[2])
        except RipError as error:
            channel.send(Reply(in_python_terms(error)))
            return EXIT_ERROR
    return 0


if __name__ == "__main__":
    sys.exit(main())
