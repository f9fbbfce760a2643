"""Parses the command, prepares what it needs, and hands over to it."""

import argparse
import os
import sys
from typing import NoReturn

from launcher import checks
from launcher.environment import ROOT, prepare
from rip_cli.main import build_parser
from rip_common.errors import exit_on_error
from rip_common.extras import EXTRAS
from rip_common.program import PROGRAM_VARIABLE

_PASSED_THROUGH = {"exec", "bench"}


def main() -> None:
    os.environ[PROGRAM_VARIABLE] = sys.argv[0] if os.sep in sys.argv[0] else "./rip"
    parser, commands = build_parser()
    install = commands.add_parser(
        "install",
        help="install extras now, and not when they are first needed",
        description="Install extras now, as before going offline. docs/install.md lists them.",
    )
    install.add_argument("names", nargs="+", choices=[*EXTRAS, "all"], help="the extras")
    commands.add_parser("bench", help="measure latency and CPU beside the usual stacks")
    test = commands.add_parser("test", help="run the tests, linters and layer check")
    test.add_argument("--quick", action="store_true", help="leave out mypy and the slow tests")
    test.add_argument("--installs", action="store_true", help="try each way of installing instead")
    test.add_argument(
        "pytest",
        nargs=argparse.REMAINDER,
        metavar="PATH [PYTEST OPTION ...]",
        help="run only these tests",
    )
    commands.add_parser("exec", help="run any program in rip's ROS environment")
    words = sys.argv[1:] or ["--help"]
    with exit_on_error(as_json="--json" in words):
        if words[0] in _PASSED_THROUGH:
            _pass_through(parser, words[0], words[1:])
        arguments = parser.parse_args(words)
        if arguments.command == "test":
            sys.exit(_test(arguments))
        if arguments.command == "install":
            for name in EXTRAS if "all" in arguments.names else arguments.names:
                prepare(name)  # one by one, since beside a system ROS train has its own environment
            return
        environment = prepare(*arguments.extras(arguments))
        environment.become([environment.python, "-m", "rip_cli", *words])


def _test(arguments: argparse.Namespace) -> int:
    environment = prepare(*EXTRAS, testing=True)
    installs = [str(ROOT / "test" / "installs"), *checks.IN_REAL_TIME]
    words = installs * arguments.installs + arguments.pytest
    if words:
        return checks.run_pytest(environment, words)
    return checks.run_all(environment, quick=arguments.quick)


def _pass_through(parser: argparse.ArgumentParser, command: str, words: list[str]) -> NoReturn:
    if command == "exec" and (not words or words[0].startswith("-")):
        parser.error("exec needs a program, as in: ./rip exec bash")
    # The launch files ask for what they need. There is no telling what another program imports.
    environment = prepare() if command == "exec" and words[0] == "ros2" else prepare("page", "lab")
    if command == "bench":
        environment.variables["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
        words = [environment.python, "-m", "bench.loop", *words]
    environment.become(words)
