"""A controller that the user wrote in Python: a file with a function `control(s)`."""

import ast
import hashlib
import math
import re
import reprlib
import sys
import time
import traceback
import types
from collections.abc import Callable, Iterable, Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rip_common.errors import RipError
from rip_common.files import read_bytes
from rip_common.rig import Rig
from rip_common.settings import validate
from rip_policy.contract import Contract
from rip_policy.controller_imports import importing_from
from rip_policy.metadata import with_overrides
from rip_policy.policy import Policy, is_number
from rip_policy.watchdog import OverdueError, letting_overdue_through, watchdog_of_this_thread

MAX_BYTES = 1_000_000
MAX_PARAMETERS = 32
STEP_LIMIT_S, LOAD_LIMIT_S = 0.2, 20.0
_OBSERVATION = "pole,pole_rate,arm,arm_rate"
# A controller answers in SI units, so these only bound it.
_BOUNDS = {"max_acceleration_rad_s2": 500.0, "max_torque_nm": 3.0}
_PRINTING_STEPS_PER_S, _PRINTS_PER_STEP = 20, 20
_LOAD_ADVICE = "Correct it."
# PARAMETERS are declared on the policy's node, beside these.
NODE_PARAMETERS = frozenset(
    {"policy", "contract", "rig", "seconds", "swing_up", "use_mock_hardware", "publish_rate_hz"}
    | {"supervised", "discovery_limit_s", "use_sim_time", "start_type_description_service"}
)


class Readings(NamedTuple):
    """The `s` of `control(s)`."""

    pole_rad: float  # 0 upright, within ±π
    pole_rate_rad_s: float
    arm_rad: float  # from the arm's target
    arm_rate_rad_s: float
    time_s: float  # since the controller took over


class PythonPolicy(Policy):
    def __init__(self, path: Path, overrides: Sequence[str], rig: Rig) -> None:
        self.path, self.overrides, self._rig = path, tuple(overrides), rig
        data = read_bytes(path, "the controller", MAX_BYTES)
        self.sha256, self._filename = hashlib.sha256(data).hexdigest(), str(path.absolute())
        try:
            self.source = decode_source(data)
            tree = letting_overdue_through(ast.parse(self.source, self._filename))
            self._code = compile(tree, self._filename, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if not (isinstance(error, SyntaxError) and error.text):
                raise RipError(f"{path} is not Python in UTF-8. Save it as UTF-8.") from error
            raise RipError(f"{path}, line {error.lineno}: {error.msg}. {_LOAD_ADVICE}") from error
        self.guard()
        self._next_print_s, self._steps = -math.inf, 0
        self._printing_step = self._prints_left = 0
        self._execute()
        self.contract = self._read_contract()
        self._scale, self._period_s = self.contract.action_scale, self.contract.period_s
        self.observation = np.zeros(self.contract.width, np.float32)

    def infer(self) -> float:
        if self.problem:  # of its reset
            return math.nan
        readings = Readings(*self.observation.tolist(), self._steps * self._period_s)  # type: ignore[call-arg]
        self._steps += 1
        answer = self._call(self._control, readings)
        if type(answer) is not float or not math.isfinite(answer):
            answer = self._as_number(answer)
        return float(answer / self._scale)

    def reset(self) -> None:
        self._steps, self.problem = 0, ""
        if self._reset:
            self._call(self._reset)

    def start_afresh(self) -> None:
        self.try_on([])  # without a reset(), the file is run again

    def skip(self, steps: int) -> None:
        self._steps += steps

    def set_parameter(self, name: str, value: float) -> None:
        """A whole number stays an `int` where the file gave one, since it may count something."""
        stays_whole = name in self._whole_parameters and value == int(value)
        self._parameters[name] = int(value) if stays_whole else float(value)

    def guard(self) -> None:
        self._watchdog = watchdog_of_this_thread()

    def try_on(self, observations: Iterable[ArrayLike]) -> None:
        """Finds a mistake before anything moves, and leaves no trace in the controller's state."""
        self._limit_s = LOAD_LIMIT_S  # a first call may import something
        self.reset()
        for observation in observations:
            self.observation[:] = observation
            self.infer()
            self._raise_problem()
        if not self._reset:
            self._execute()
        self.reset()
        self._limit_s = STEP_LIMIT_S

    def _execute(self) -> None:
        """Runs the file, as Python would run a module beside others in its folder."""
        self._limit_s = LOAD_LIMIT_S
        module = types.ModuleType(f"rip_controller_{self.sha256[:12]}")
        sys.modules[module.__name__] = module  # dataclasses look for it
        self._names = names = vars(module)
        names.update(__file__=self._filename, __overdue__=OverdueError, print=self._print)
        with importing_from(self.path.absolute().parent):
            self._call(exec, self._code, names)
            self._raise_problem()
            if not callable(names.get("control")):
                raise RipError(f"{self.path} has no function control(s). See examples/pid.py.")
            self._control, self._reset = names["control"], names.get("reset")
            if prepare := names.get("prepare"):
                self._call(prepare, self._rig)
                self._raise_problem()
        self.parameters = self._parameters = self._read_parameters()
        self._whole_parameters = {k for k, value in self._parameters.items() if type(value) is int}

    def _read_contract(self) -> Contract:
        stated, source = self._names.get("CONTRACT", {}), f"{self.path}, CONTRACT"
        values = (
            {"observation": _OBSERVATION, **_BOUNDS, **stated} if type(stated) is dict else stated
        )
        contract = with_overrides(validate(Contract, values, source), self.overrides)
        if (contract.observation, contract.taps, contract.action_taps) != (_OBSERVATION, (0,), ()):
            raise RipError(
                f"{self.path} is always given the same readings, so its contract takes no "
                "observation or taps. Work out what it needs in control(s)."
            )
        return contract

    def _read_parameters(self) -> dict[str, float]:
        """The file's own dictionary, so that a change reaches its code."""
        parameters: dict[str, float] = self._names.get("PARAMETERS", {})
        is_valid = type(parameters) is dict and len(parameters) <= MAX_PARAMETERS
        if not is_valid or not all(map(_is_parameter, parameters.items())):
            raise RipError(
                f"{self.path}: PARAMETERS must give up to {MAX_PARAMETERS} plain names a number "
                'each, as in {"kp": 26.0}. Correct it.'
            )
        if taken := NODE_PARAMETERS.intersection(parameters):
            raise RipError(
                f"{self.path}: '{min(taken)}' in PARAMETERS is the name of one of rip's own "
                "parameters. Rename it."
            )
        return parameters

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """NaN, with `problem` set, if it fails."""
        try:
            try:
                self._watchdog.call = (self._filename, self._limit_s)
                return function(*arguments)
            finally:
                self._watchdog.call = None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == self._filename]
            what = f"{type(error).__name__}: {error}"[:300].rstrip(".: ")
            if isinstance(error, OverdueError):
                what = f"it had not returned after {self._limit_s:g} s"
            elif isinstance(error, AttributeError) and isinstance(error.obj, Readings):
                what = f"there is no reading '{error.name}', only {', '.join(Readings._fields)}"
            self._note_problem(lines[-1:] or self._return_lines(), what)
            return math.nan

    def _as_number(self, answer: Any) -> float:
        number = answer.item() if isinstance(answer, np.ndarray) and answer.size == 1 else answer
        if is_number(number):
            return float(number)
        if not self.problem:
            what = f"control(s) returned {reprlib.repr(answer)}, which is not one finite number"
            self._note_problem(self._return_lines(), what)
        return math.nan

    def _return_lines(self) -> list[int]:
        """Where `control` can end."""
        for node in ast.parse(self.source).body:
            if isinstance(node, ast.FunctionDef) and node.name == "control":
                lines = {each.lineno for each in ast.walk(node) if isinstance(each, ast.Return)}
                if not isinstance(node.body[-1], ast.Return):
                    lines.add(node.end_lineno or node.lineno)
                return sorted(lines)
        return []

    def _note_problem(self, lines: list[int], what: str) -> None:
        place = f", line {' or '.join(map(str, lines))}" if lines else ""
        self.problem = f"{self.path.name}{place}: {what}."

    def _raise_problem(self) -> None:
        if self.problem:
            raise RipError(f"{self.problem} {_LOAD_ADVICE}")

    def _print(self, *values: object, **options: Any) -> None:
        """To stderr, and not at every step: stdout is for results, and a terminal is slow."""
        if options.get("file") not in (None, sys.stdout, sys.stderr):
            print(*values, **options)
            return
        if time.monotonic() > self._next_print_s:  # all of one step's lines, or none
            self._next_print_s = time.monotonic() + 1 / _PRINTING_STEPS_PER_S
            self._printing_step, self._prints_left = self._steps, _PRINTS_PER_STEP
        if self._steps == 0 or (self._steps == self._printing_step and self._prints_left > 0):
            self._prints_left -= 1
            options["file"] = sys.stderr
            print(*values, **options)


def _is_parameter(item: tuple[Any, Any]) -> bool:
    name, value = item
    return bool(re.fullmatch(r"[A-Za-z]\w{0,59}", str(name), re.ASCII)) and is_number(value)
