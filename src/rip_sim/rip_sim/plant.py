"""The pendulum in MuJoCo with its servo, in SI units and the policy's frame. No bytes here."""

import math
from dataclasses import dataclass, replace

import mujoco

from rip_common.arm_range import Range, arm_range_rad, has_end_stops
from rip_common.current_mode import bounding_duty
from rip_common.mechanics import GRAVITY_M_S2, Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import ENCODER_STEP_RAD, ServoModel
from rip_common.urdf_writer import to_urdf
from rip_common.velocity_pi import clip_float
from rip_sim.current_loop import CurrentLoop
from rip_sim.velocity_loop import VelocityLoop

STEP_S = 0.001

# The arm's angle is the rotor's plus the play between them.
_ROTOR, _PLAY, _POLE = range(3)
_BLOCKING_TORQUE_NM = 20.0


@dataclass(frozen=True)
class Unmodelled:
    """Torques on the arm that the twin's equations leave out."""

    cable_nm_rad: float = 0.0  # pulls the arm back to 0
    cogging_nm: float = 0.0
    cogs_per_turn: int = 8
    forward_friction_nm: float = 0.0  # only while the arm's angle grows

    def torque_nm(self, arm_rad: float, arm_rate_rad_s: float) -> float:
        return -(
            self.cable_nm_rad * arm_rad
            + self.cogging_nm * math.sin(self.cogs_per_turn * arm_rad)
            + self.forward_friction_nm * math.tanh(max(arm_rate_rad_s, 0.0) / 0.2)
        )


def arm_zero_rad(rig: Rig) -> float:
    """In the plant, whose angle is 0 at the servo's centre and grows as its position falls."""
    return 0.0 if rig.safety.arm_zero_deg is None else math.radians(180 - rig.safety.arm_zero_deg)


def end_stops_rad(rig: Rig) -> Range | None:
    """Where the plant's arm meets the rig's end stops, if it has any."""
    if not has_end_stops(rig):
        return None
    low_rad, high_rad = arm_range_rad(rig.for_mock_hardware())
    return arm_zero_rad(rig) + low_rad, arm_zero_rad(rig) + high_rad


class Plant:
    """The simulated pendulum and servo. It starts hanging still, with torque off."""

    def __init__(
        self,
        mechanics: Mechanics,
        servo: ServoModel | None = None,
        unmodelled: Unmodelled | None = None,
    ) -> None:
        self.mechanics = mechanics
        self.servo = servo or ServoModel()
        self.loop = VelocityLoop(self.servo, STEP_S)
        self.current_loop = CurrentLoop(self.servo, STEP_S)
        self.supply_fraction = 1.0  # of the recommended voltage
        self.steps = 0
        self.stop_touches = 0  # times that the arm has run into an end stop
        self._stops_rad: Range | None = None
        self._is_touching = False
        self._unmodelled = unmodelled
        self._torque_on = self._arm_blocked = self._pole_blocked = False
        self._in_current_mode = False
        self._horn_play_rad = 0.0
        self._top_rad_s, self._stall_nm = self.servo.top_speed_rad_s, self.servo.stall_torque_nm
        self._flank_rad = self.servo.backlash_rad / 2
        self._load(mechanics)
        self.reset()

    @classmethod
    def for_rig(cls, rig: Rig, mechanics: Mechanics | None = None) -> "Plant":
        """`mechanics` replaces the rig's, and keeps its servo."""
        plant = cls(mechanics or rig.mechanics(), rig.servo_model)
        plant.loop.set_gains(rig.motor.velocity_p_gain, rig.motor.velocity_i_gain)
        return plant

    @property
    def time_s(self) -> float:
        return self.steps * STEP_S

    @property
    def pole_rad(self) -> float:
        """From the vertical, as an IMU reads it: 0 upright, within ±π."""
        return math.remainder(self._position[_POLE] - self._plumb_rad(), math.tau)

    @property
    def hinge_rad(self) -> float:
        """From the servo's axis, as an encoder reads it. On a level base it is `pole_rad`."""
        return math.remainder(self._position[_POLE], math.tau)

    @property
    def pole_rate_rad_s(self) -> float:
        """Of the hinge, as a gyro reads it."""
        return self._velocity[_POLE]

    @property
    def arm_rad(self) -> float:
        return self._position[_ROTOR] + self._position[_PLAY]

    @property
    def arm_rate_rad_s(self) -> float:
        return self._velocity[_ROTOR] + self._velocity[_PLAY]

    @property
    def rotor_rate_rad_s(self) -> float:
        return self._velocity[_ROTOR]

    @property
    def encoder_rad(self) -> float:
        """The output shaft, in whole steps: past the gears' backlash, before a loose horn."""
        play_rad = clip_float(self._position[_PLAY], -self._flank_rad, self._flank_rad)
        return round((self._position[_ROTOR] + play_rad) / ENCODER_STEP_RAD) * ENCODER_STEP_RAD

    @property
    def torque_on(self) -> bool:
        return self._torque_on

    def set_torque(self, on: bool) -> None:
        if on != self._torque_on:
            self._torque_on = on
            self.loop.restart(0.0)
            self.current_loop.restart()
            self._set_losses()

    def set_current_mode(self, on: bool) -> None:
        if on != self._in_current_mode:
            self._in_current_mode = on
            self.loop.restart(self.rotor_rate_rad_s)
            self.current_loop.restart()
            self._set_losses()

    def command(self, goal_rad_s: float) -> None:
        """As the driver does: switches torque on, and asks for no more than the top speed."""
        if self._in_current_mode or not self._torque_on:
            self.set_current_mode(False)
            self.set_torque(True)
        self.loop.goal_rad_s = clip_float(goal_rad_s, -self._top_rad_s, self._top_rad_s)

    def command_torque(self, torque_nm: float, max_speed_rad_s: float) -> None:
        """As the driver does in the servo's current mode. A torque of 0 lets the arm coast."""
        self.set_current_mode(True)
        self.set_torque(True)
        self.current_loop.goal_nm = torque_nm
        self.current_loop.max_duty = bounding_duty(self.servo.spec, max_speed_rad_s)

    def step(self, count: int = 1) -> None:
        """Advances by `count` steps of `STEP_S`."""
        stall_torque_nm = self._stall_nm * self.supply_fraction
        for _ in range(count):
            torque_nm = 0.0
            if self._torque_on and self._in_current_mode:
                torque_nm = self.current_loop.step(self._velocity[_ROTOR], self.supply_fraction)
            elif self._torque_on:
                torque_nm = stall_torque_nm * self.loop.step(self._velocity[_ROTOR])
            if self._unmodelled:
                torque_nm += self._unmodelled.torque_nm(self.arm_rad, self._velocity[_ROTOR])
            self._applied[_ROTOR] = torque_nm
            mujoco.mj_step(self._model, self._data)
            if stops_rad := self._stops_rad:
                is_touching = not stops_rad[0] <= self._position[_ROTOR] <= stops_rad[1]
                self.stop_touches += is_touching and not self._is_touching
                self._is_touching = is_touching
        self.steps += count

    def reset(
        self,
        pole_rad: float = math.pi,
        pole_rate_rad_s: float = 0.0,
        arm_rad: float = 0.0,
        arm_rate_rad_s: float = 0.0,
    ) -> None:
        """Leaves the clock and the torque switch as they are."""
        mujoco.mj_resetData(self._model, self._data)
        self._position[_ROTOR], self._velocity[_ROTOR] = arm_rad, arm_rate_rad_s
        self.place_pole(pole_rad, pole_rate_rad_s)
        self.loop.restart(arm_rate_rad_s)
        self.current_loop.restart()

    def place_pole(self, angle_rad: float, rate_rad_s: float) -> None:
        self._position[_POLE], self._velocity[_POLE] = angle_rad + self._plumb_rad(), rate_rad_s

    def steady_arm(self) -> None:
        self._velocity[_ROTOR] = self._velocity[_PLAY] = 0.0

    def push(self, rate_rad_s: float) -> None:
        """A tap that adds to the pole's rate."""
        self._velocity[_POLE] += rate_rad_s

    def set_end_stops(self, stops_rad: Range | None) -> None:
        """Hard ones, at these two angles of the arm."""
        self._stops_rad = stops_rad
        self._set_losses()

    def block_arm(self, blocked: bool = True) -> None:
        self._arm_blocked = blocked
        self._set_losses()

    def block_pole(self, blocked: bool = True) -> None:
        self._pole_blocked = blocked
        self._set_losses()

    def loosen_horn(self, play_rad: float) -> None:
        self._horn_play_rad = play_rad
        self._set_losses()

    def set_added_weight(self, mass_kg: float, from_hinge_m: float | None = None) -> None:
        """At the tip by default. `mechanics` goes on describing the pole without it."""
        bare = self.mechanics
        lever_m = bare.pole_length_m if from_hinge_m is None else from_hinge_m
        total_kg = bare.pole_mass_kg + mass_kg
        before = self._data
        self._load(
            replace(
                bare,
                pole_mass_kg=total_kg,
                pole_com_m=(bare.pole_mass_kg * bare.pole_com_m + mass_kg * lever_m) / total_kg,
                pole_inertia_kg_m2=bare.pole_inertia_kg_m2 + mass_kg * lever_m**2,
            )
        )
        self._data.qpos[:], self._data.qvel[:] = before.qpos, before.qvel

    def _plumb_rad(self) -> float:
        return self.mechanics.plumb_rad(self.arm_rad) if self.mechanics.base_tilt_rad else 0.0

    def _load(self, mechanics: Mechanics) -> None:
        self._model = _compile(mechanics, self.servo.spec.armature_kg_m2)
        self._data = mujoco.MjData(self._model)
        mujoco.mj_resetCallbacks()  # the bindings' profiling timer takes 40 % of a step
        # A memoryview gives plain floats, several times faster than indexing an array.
        self._position: memoryview[float] = self._data.qpos.data
        self._velocity: memoryview[float] = self._data.qvel.data
        self._applied: memoryview[float] = self._data.qfrc_applied.data
        self._set_losses()

    def _set_losses(self) -> None:
        # With torque off the bridge is open, so the servo does not brake. The current loop's
        # torque has the back EMF in it already.
        brakes = self._torque_on and not self._in_current_mode
        back_emf = self.servo.spec.back_emf_nm_s_rad if brakes else 0.0
        self._model.dof_damping[_ROTOR] = self.servo.spec.damping_nm_s_rad + back_emf
        friction_nm = self._model.dof_frictionloss
        friction_nm[_ROTOR] = self.servo.friction_nm + _BLOCKING_TORQUE_NM * self._arm_blocked
        friction_nm[_POLE] = (
            self.mechanics.pole_friction_nm + _BLOCKING_TORQUE_NM * self._pole_blocked
        )
        half_play_rad = (self.servo.backlash_rad + self._horn_play_rad) / 2
        self._model.jnt_range[_PLAY] = (-half_play_rad, half_play_rad)
        self._model.jnt_limited[_ROTOR] = self._stops_rad is not None
        self._model.jnt_range[_ROTOR] = self._stops_rad or (0, 0)


def pendulum_spec(
    mechanics: Mechanics, armature_kg_m2: float, *, with_visuals: bool = False
) -> mujoco.MjSpec:
    """With the joints `arm` and `pole`, and no actuator."""
    compiler = f'<mujoco><compiler discardvisual="{str(not with_visuals).lower()}"/></mujoco>'
    spec = mujoco.MjSpec.from_string(to_urdf(mechanics).replace("</robot>", f"{compiler}</robot>"))
    spec.joint("arm").armature = armature_kg_m2
    spec.option.timestep = STEP_S
    tilt_rad, azimuth_rad = mechanics.base_tilt_rad, mechanics.base_tilt_azimuth_rad
    downhill_m_s2 = GRAVITY_M_S2 * math.sin(tilt_rad)
    spec.option.gravity = (
        downhill_m_s2 * math.cos(azimuth_rad),
        -downhill_m_s2 * math.sin(azimuth_rad),  # the arm's angle grows clockwise
        -GRAVITY_M_S2 * math.cos(tilt_rad),
    )
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    for joint in spec.joints:
        _stiffen(joint)
    return spec


def _compile(mechanics: Mechanics, armature_kg_m2: float) -> mujoco.MjModel:
    spec = pendulum_spec(mechanics, armature_kg_m2)
    axis = spec.joint("arm").axis
    _stiffen(spec.body("arm_link").add_joint(name="play", axis=axis, range=(-1, 1), limited=True))
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # there is only ever one
    return spec.compile()


def _stiffen(joint: mujoco.MjsJoint) -> None:
    """MuJoCo's constraints are soft by default: gears would bend and dry friction would creep."""
    joint.solref_limit = joint.solref_friction = (2 * STEP_S, 1)
    joint.solimp_limit[:2] = 0.999
    joint.solimp_friction[:2] = 0.9999
