"""Any policy, loaded and ready to run."""

import numbers
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rip_common.errors import RipError
from rip_policy.contract import Contract


def is_number(value: Any) -> bool:
    is_real: Any = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return bool(is_real and abs(value) < 1e30)


def require_parameter_value(name: str, value: Any) -> None:
    if not is_number(value):
        raise RipError(f"'{name}' must be one finite number, not {reprlib.repr(value)}.")


class Policy(ABC):
    """An ONNX network or a controller in Python. Write into `observation`, then call `infer`."""

    path: Path
    sha256: str
    overrides: tuple[str, ...]
    contract: Contract
    observation: NDArray[np.float32]
    source = ""  # the text of a controller in Python
    problem = ""  # why `infer` last gave NaN, if more is known than that
    parameters: Mapping[str, float] = MappingProxyType({})  # that can change while it runs

    @abstractmethod
    def infer(self) -> float: ...

    @abstractmethod
    def reset(self) -> None:
        """Clears any state that it carries from step to step."""

    def start_afresh(self) -> None:
        """As if it had just been loaded. Unlike `reset`, it may be slow."""
        self.reset()

    def skip(self, steps: int) -> None:  # noqa: B027
        """So many steps have passed with no sample to act on."""

    def set_parameter(self, name: str, value: float) -> None:
        raise KeyError(name)

    def guard(self) -> None:  # noqa: B027
        """Call on the main thread, before it runs a policy that another thread loaded."""

    def answers(self, observations: Iterable[ArrayLike]) -> list[float]:
        """The actions for a sequence of observations. The state is clear before and after."""
        self.reset()
        actions = []
        for observation in observations:
            self.observation[:] = observation
            actions.append(self.infer())
        self.reset()
        return actions
