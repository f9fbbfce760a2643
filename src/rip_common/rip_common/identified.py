"""What `rip setup`, `rip identify` and `rip adapt` measured, as the rig file holds it."""

import base64
import math
import struct
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator, model_validator

from rip_common.settings import Settings

# The fit searches inside these, and a rig file may not go beyond them.
LIMITS = {
    "natural_frequency_rad_s": (1.5, 40.0),
    "coupling": (0.02, 15.0),
    "viscous_friction_per_s": (0.0, 20.0),
    "dry_friction_rad_s2": (0.0, 50.0),
    "imu_delay_s": (-0.02, 0.1),
    "servo_gain": (0.3, 3.0),
    "servo_lag_s": (0.003, 1.0),
    "servo_delay_s": (-0.004, 0.1),
    "servo_p_scale": (0.0, 20.0),
    "servo_friction_nm": (0.0, 1.0),
    "servo_backlash_rad": (0.0, 0.1),
    "arm_inertia_kg_m2": (1e-5, 0.2),
    "pole_inertia_kg_m2": (1e-6, 0.2),
}
SWING_KEYS = ("natural_frequency_rad_s", "coupling")  # the two that set-up measures as well
_FREQUENCY, _COUPLING = LIMITS["natural_frequency_rad_s"], LIMITS["coupling"]
RESIDUAL_INPUTS, RESIDUAL_HIDDEN = 24, 6
RESIDUAL_WEIGHTS = (RESIDUAL_INPUTS + 1) * RESIDUAL_HIDDEN + RESIDUAL_INPUTS


class Estimate(Settings):
    """A fitted value with its interval."""

    value: float
    low: float  # of the 90 % interval
    high: float
    settled: bool = True  # false where the data could not pin it down

    @model_validator(mode="after")
    def _is_ordered(self) -> "Estimate":
        if not self.low <= self.value <= self.high:
            raise ValueError("value must lie between low and high")
        return self

    def unsettled(self) -> "Estimate":
        return self.model_copy(update={"settled": False})


class Residual(Settings):
    """A small network for the torques on the arm that the equations leave out."""

    centre_rad: float = Field(description="middle of the arm angles that it has seen")
    reach_rad: float = Field(gt=0, description="how far either side of that")
    weights: str = Field(description="little-endian float32, in base64")

    @model_validator(mode="after")
    def _has_its_weights(self) -> "Residual":
        try:
            whole = all(map(math.isfinite, self.unpacked()))
        except (ValueError, struct.error):
            whole = False
        if not whole:
            raise ValueError("its weights are damaged; delete 'residual' or run rip identify again")
        return self

    def unpacked(self) -> tuple[float, ...]:
        return struct.unpack(f"<{RESIDUAL_WEIGHTS}f", base64.b64decode(self.weights))


class Identified(Settings):
    """What `rip identify` fitted."""

    natural_frequency_rad_s: Estimate = Field(description="of small swings about hanging")
    coupling: Estimate = Field(description="pole's acceleration per arm acceleration, upright")
    viscous_friction_per_s: Estimate = Field(description="hinge damping over the pole's inertia")
    dry_friction_rad_s2: Estimate = Field(description="hinge friction over the pole's inertia")
    servo_gain: Estimate = Field(description="steady speed over commanded speed")
    servo_lag_s: Estimate = Field(description="how far the speed trails its goal, after the delay")
    servo_delay_s: Estimate = Field(description="dead time from a goal to its effect")
    imu_delay_s: Estimate = Field(description="how much older the pole's angle is than the arm's")
    velocity_p_gain: int = Field(ge=1, description="the gain at which the servo was measured")
    velocity_i_gain: int = Field(ge=1, description="the gain at which the servo was measured")
    servo_p_scale: Estimate | None = Field(None, description="the P gain's effect; 1 is typical")
    servo_friction_nm: Estimate | None = Field(None, description="dry, in the servo's gears")
    servo_backlash_rad: Estimate | None = Field(None, description="from one flank to the other")
    arm_inertia_kg_m2: Estimate | None = Field(
        None, description="the servo's load while the pole is free to swing"
    )
    pole_inertia_kg_m2: Estimate | None = Field(None, description="about the hinge")
    residual: Residual | None = Field(None, description="learned torques; training uses them")

    @field_validator(*LIMITS)
    @classmethod
    def _is_possible(cls, estimate: Estimate | None, info: ValidationInfo) -> Estimate | None:
        least, most = LIMITS[str(info.field_name)]
        if estimate and not least <= estimate.value <= most:
            raise ValueError(f"its value must be from {least:g} to {most:g}")
        return estimate

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {key: estimate for key in LIMITS if (estimate := getattr(self, key))}

    @property
    def settled_values(self) -> dict[str, float]:
        """The only ones that count as measured."""
        return {key: each.value for key, each in self.estimates.items() if each.settled}


class Measured(Settings):
    """What `rip setup` measured of the rig's motion."""

    natural_frequency_rad_s: float | None = Field(
        default=None,
        ge=_FREQUENCY[0],
        le=_FREQUENCY[1],
        description="of small swings about hanging",
    )
    coupling: float | None = Field(
        default=None,
        ge=_COUPLING[0],
        le=_COUPLING[1],
        description="pole's acceleration per arm acceleration, upright",
    )
    base_tilt_rad: float = Field(
        default=0.0, ge=0, le=0.5, description="of the servo's axis from the vertical"
    )
    base_tilt_azimuth_rad: float = Field(
        default=0.0,
        description="arm's angle from the servo's centre position when it points downhill",
    )


_Offset = Annotated[float, Field(ge=-1, le=1)]


class Adapted(Settings):
    """What `rip adapt` found. It counts only while the first two still hold."""

    model: str = Field(
        max_length=64, coerce_numbers_to_str=True, description="the policy that it was found for"
    )
    first_latent: tuple[float, ...] = Field(
        min_length=8, max_length=8, description="the rig as it was then measured"
    )
    offset: tuple[_Offset, _Offset, _Offset] = Field(description="of gain, delay and friction")
