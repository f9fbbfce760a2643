"""Finds the command and runs it.

Each command is a module here with `add_arguments(parser)` and `run(arguments) -> exit code`.
The first line of its docstring is its summary. One whose extras depend on its arguments sets
the parser default `extras` to a function of them.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys
from typing import NoReturn

from rip_cli import __version__
from rip_common import extras
from rip_common.errors import RipError, exit_on_error
from rip_common.logs import log_to_stderr
from rip_lab.twin.threads import use_one_thread

# In the order of the road from a box of parts to a balancing pole, each with the extras it needs.
_COMMANDS = {
    "demo": ["sim", "page"],
    "mock": ["sim"],
    "setup": [],
    "doctor": [],
    "first-contact": ["train"],
    "check": ["sim"],
    "run": [],
    "report": ["lab"],
    "adapt": ["lab"],
    "identify": ["train"],
    "train": ["train"],
    "evaluate": ["lab"],
}

_DESCRIPTION = """Balance a rotary inverted pendulum with a learned policy.

No hardware yet:   rip demo
Parts on the desk: rip setup --rig rig.yaml, then rip run --rig rig.yaml
Your own policy:   rip check FILE.onnx or FILE.py, then rip run --rig rig.yaml --policy FILE
It falls:          rip doctor, rip report, then rip adapt, or rip identify and rip train
Which is better:   rip evaluate a.onnx b.py, simulated or --on-rig"""

_EXIT_CODES = """exit codes: 0 done, 1 the pole fell or a check failed,
2 bad input or a device error, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "--json" in sys.argv:
            raise RipError(f"{message}. See {self.prog} --help.")
        super().error(message)


def build_parser() -> tuple[
    argparse.ArgumentParser, "argparse._SubParsersAction[argparse.ArgumentParser]"
]:
    raw_text = argparse.RawDescriptionHelpFormatter
    parser: argparse.ArgumentParser = _Parser(
        "rip", description=_DESCRIPTION, epilog=_EXIT_CODES, formatter_class=raw_text
    )
    parser.add_argument("--version", action="version", version=f"rip {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, needs in _COMMANDS.items():
        module = importlib.import_module(f"rip_cli.commands.{name.replace('-', '_')}")
        text = module.__doc__ or ""
        summary = text[:1].lower() + text.partition("\n")[0][1:].rstrip(".")
        command = commands.add_parser(
            name, help=summary, description=text, formatter_class=raw_text
        )
        command.set_defaults(run=module.run, extras=lambda _, needs=needs: needs)
        module.add_arguments(command)
    return parser, commands


def _shorten_waits() -> None:
    use_one_thread()
    os.environ.setdefault("MUJOCO_GL", "disable")  # nothing renders, and OpenGL is slow to load
    atexit.register(gc.freeze)  # or the interpreter collects every module's objects as it ends


def main() -> None:
    _shorten_waits()
    log_to_stderr()
    with exit_on_error(as_json="--json" in sys.argv):
        parser, commands = build_parser()
        arguments, unknown = parser.parse_known_args(sys.argv[1:] or ["--help"])
        if unknown:  # parse_args would show rip's usage, and not the command's
            commands.choices[arguments.command].error(
                f"unrecognized arguments: {' '.join(unknown)}"
            )
        extras.require(*arguments.extras(arguments), needed_by=f"rip {arguments.command}")
        sys.exit(arguments.run(arguments))
