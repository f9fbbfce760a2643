"""What `gymnasium.make` can be given, checked."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from rip_common.errors import RipError
from rip_common.extras import require_module
from rip_common.rig import Rig
from rip_common.rig_file import load_rig
from rip_common.run_options import RunOptions
from rip_common.settings import Settings, validate
from rip_gym.task import Task
from rip_lab.twin.ranges import Preset
from rip_policy.contract import Contract

_FLAG = re.compile(r"--(imu-port|motor-port|namespace)\b")


def in_python_terms(error: RipError) -> RipError:
    """The stack's error, with each flag of `rip run` named as the argument that stands for it."""
    return RipError(_FLAG.sub(lambda flag: flag[1].replace("-", "_"), str(error)))


class EnvOptions(Settings):
    """The keyword arguments of the environment."""

    backend: Literal["twin", "mock", "rig"] = "twin"
    rig_file: Path | None = None
    contract: Contract = Contract()
    episode_s: float | None = Field(default=None, gt=0, le=3600)
    # The twin's. The other backends pass over them, so that one word changes the backend.
    preset: Preset = "default"
    randomisation_width: float = Field(default=1.0, ge=0, le=3)
    start_tilt_rad: float | None = Field(default=None, ge=0, le=math.pi / 2)
    # The rig's, likewise.
    imu_port: Path | None = None
    motor_port: Path | None = None
    assume_reference: bool = False
    # The mock's and the rig's.
    record: Path | None = None
    view: bool = False
    namespace: str | None = None

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> "EnvOptions":
        stated = {key: value for key, value in values.items() if value is not None}
        if "render_mode" in stated:  # libraries try one, and expect this error
            raise TypeError("There is no render_mode. On the mock or the rig, pass view=True.")
        return validate(cls, stated, "RotaryPendulum-v0")

    @field_validator("rig_file", "imu_port", "motor_port", "record")
    @classmethod
    def _outlasts_a_change_of_folder(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("contract")
    @classmethod
    def _states_its_handedness(cls, contract: Contract) -> Contract:
        return contract.model_copy(update={"hand": contract.hand or "reference"})

    @model_validator(mode="after")
    def _suits_the_backend(self) -> "EnvOptions":
        if self.backend == "twin" and (self.record or self.view):
            raise RipError("record and view need the control loop. Use backend='mock' or 'rig'.")
        if self.backend == "twin":
            require_module("jax", needed_by="The twin")
        if self.backend != "twin" and self.preset == "published":
            raise RipError(
                "The preset 'published' has the recipe's starts and endings, which only the twin "
                "can give. Leave it out."
            )
        return self

    def rig(self) -> Rig:
        return load_rig(self.rig_file)

    def task(self, rig: Rig) -> Task:
        task = Task.of(rig, self.contract, self.episode_s)
        if self.preset != "published" or self.contract.swings_up:
            return task
        return replace(task, fall_rad=math.pi / 2, arm_limit_rad=math.inf)

    def run_options(self) -> RunOptions:
        is_mock = self.backend == "mock"
        return RunOptions(
            rig=str(self.rig_file or ""),
            imu_port="" if is_mock else str(self.imu_port or ""),
            motor_port="" if is_mock else str(self.motor_port or ""),
            assume_reference=self.assume_reference,
            use_mock_hardware=is_mock,
            record=str(self.record or ""),
            view=self.view,
            namespace=self.namespace or "",
        )
