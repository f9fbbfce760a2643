"""What training draws at random for each episode. Plain data: reading it needs no JAX."""

import math
from dataclasses import asdict, dataclass
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.fields import FieldInfo

from rip_common.mechanics import Mechanics
from rip_common.servo_model import BACKLASH_RAD, W210, ServoSpec
from rip_policy.contract import Contract

Span = tuple[float, float]
RECIPE = Contract()
RECIPE_LAG_S = (0.0015, 0.005)


def _about(description: str, most: float) -> Any:
    return Field(description=description, ge=0, le=most)


def _between(description: str, least: float, most: float) -> Any:
    """The checks of a span in a training config, where one number is a span of no width."""

    def as_pair(given: Any) -> Any:
        if isinstance(given, list | tuple) and len(given) != 2:
            raise ValueError("it must be [low, high], or one number")
        return given if isinstance(given, list | tuple | None) else (given, given)

    def checked(span: Span | None) -> Span | None:
        if span and not least <= span[0] <= span[1] <= most:
            raise ValueError(f"it must be [low, high], within {least:g} to {most:g}")
        return span

    field = Field(description=description)
    field.metadata += [BeforeValidator(as_pair), AfterValidator(checked)]
    return field


@dataclass(frozen=True)
class Ranges:
    """The domain randomisation. The defaults are the published Isaac Lab recipe.

    A scale multiplies the nominal value.
    """

    mechanics: Mechanics
    servo: ServoSpec = W210
    contract: Contract = RECIPE
    speed_cap_rad_s: float | None = None
    nominal_lag_s: float = W210.factory_lag_s  # what the robot allows for in an acceleration
    holds_arm: bool = False
    varied_tasks: bool = False  # starts, pushes and targets in proportion to what the rig can do

    arm_start_rad: Annotated[Span, _between("the arm's angle at the start, in rad", -7, 7)] = (0, 0)

    frequency_scale: Annotated[
        Span, _between("× the pole's natural frequency, by resizing the pole", 0.1, 10)
    ] = (1, 1)
    arm_length_scale: Annotated[
        Span, _between("× the arm's length, and so the coupling", 0.01, 20)
    ] = (1, 1)
    mass_scale: Annotated[Span, _between("× each link's mass, and not its inertia", 0.5, 2)] = (
        0.95,
        1.05,
    )
    viscous_friction_per_s: Annotated[
        Span | None, _between("hinge damping over pole inertia, in 1/s; unset: the rig's", 0, 50)
    ] = None
    dry_friction_rad_s2: Annotated[
        Span | None,
        _between("hinge friction over pole inertia, in rad/s²; unset: the rig's", 0, 200),
    ] = None

    velocity_loop_share: Annotated[
        float, _about("share of episodes with the servo's PI loop; others have an ideal drive", 1)
    ] = 0.0
    command_lag_s: Annotated[Span, _between("an ideal drive's first-order lag, in s", 0, 1)] = (
        RECIPE_LAG_S
    )
    slow_drive_share: Annotated[
        float, _about("share of the ideal drives that have slow_lag_s instead", 1)
    ] = 0.0
    slow_lag_s: Annotated[Span, _between("a slow ideal drive's first-order lag, in s", 0, 1e4)] = (
        RECIPE_LAG_S
    )
    high_gain_share: Annotated[
        float, _about("share of the quick ideal drives with 1.3 × the gain and little delay", 1)
    ] = 0.0
    loop_lag_s: Annotated[
        Span, _between("how far the PI loop's speed trails its goal, in s", 1e-5, 1e4)
    ] = (W210.factory_lag_s, W210.factory_lag_s)
    loop_p_gain: Annotated[
        Span, _between("the PI loop's P gain, in units of the Velocity P Gain register", 1e-3, 1e6)
    ] = (W210.datasheet.p_gain, W210.datasheet.p_gain)
    servo_gain: Annotated[Span, _between("steady speed, as × the commanded speed", 0.1, 5)] = (1, 1)
    supply_scale: Annotated[
        Span, _between("× the servo's supply voltage, and so its torque and top speed", 0.2, 2)
    ] = (1, 1)
    armature_scale: Annotated[
        Span, _between("× the inertia of the servo's rotor and gears", 0.1, 10)
    ] = (0.5, 1.6)
    servo_friction_nm: Annotated[
        Span, _between("dry friction in the servo's gears, in N·m", 1e-4, 5)
    ] = (0.01, 0.135)
    backlash_rad: Annotated[
        Span, _between("the gears' play from flank to flank, in rad", 0, 0.2)
    ] = (0.0, 2 * BACKLASH_RAD)

    action_delay_s: Annotated[
        Span, _between("dead time from an action to the servo, in s", 0, 0.25)
    ] = (0, 0.004)
    imu_delay_s: Annotated[Span, _between("age of the pole's reading, in s", 0, 0.25)] = (0, 0.004)
    encoder_delay_s: Annotated[Span, _between("age of the arm's reading, in s", 0, 0.25)] = (
        0,
        0.004,
    )
    max_total_delay_s: Annotated[
        float, _about("half the episodes get more dead time, up to this with lag, in s", 1)
    ] = 0.0
    attitude_skew_s: Annotated[
        float, _about("the pole's angle is up to this much older or newer than its rate, in s", 0.1)
    ] = 0.0
    lost_frame_share: Annotated[
        Span, _between("share of the pole's readings that are lost, in bursts", 0, 0.9)
    ] = (0, 0)

    pole_resolution_rad: Annotated[
        float, _about("one count of an encoder on the pole, in rad; 0 for an IMU", 0.2)
    ] = 0.0
    pole_bias_rad: Annotated[float, _about("largest bias of the tilt, in rad", 0.2)] = 0.00435
    pole_rate_bias_rad_s: Annotated[
        float, _about("largest bias of the tilt's rate, in rad/s", 2)
    ] = 0.1
    arm_bias_rad: Annotated[float, _about("largest bias of the arm's angle, in rad", 1)] = 0.0085
    arm_rate_bias_rad_s: Annotated[float, _about("largest bias of the arm's rate, in rad/s", 2)] = (
        0.15
    )
    noise_scale: Annotated[
        Span, _between("× noise of 0.435 mrad, 5 mrad/s (pole) and 10 mrad/s (arm)", 0, 100)
    ] = (0.01, 0.01)

    @property
    def top_speed_rad_s(self) -> float:
        """The fastest that a policy can make this servo turn."""
        cap_rad_s = self.speed_cap_rad_s or math.inf
        return min(self.contract.max_speed_rad_s, self.servo.top_speed_rad_s, cap_rad_s)

    def as_object(self) -> dict[str, Any]:
        """For JSON. The contract is stored by itself."""
        return {key: value for key, value in asdict(self).items() if key != "contract"}


# What a training config may set, with its checks, and what each key means.
RANGE_TYPES = {
    key: kind
    for key, kind in get_type_hints(Ranges, include_extras=True).items()
    if hasattr(kind, "__metadata__")
}
RANGE_DESCRIPTIONS = {
    key: str(FieldInfo.from_annotation(kind).description) for key, kind in RANGE_TYPES.items()
}
