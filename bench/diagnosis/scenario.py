"""A run in lockstep: a rig, a policy, and what happens to them."""

import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import place_poles

from bench.identification_rigs import random_rig
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_common.identified import SWING_KEYS
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.rig_file import parse_rig
from rip_common.servo_model import ServoModel
from rip_common.signals import State
from rip_common.tick import Ticks
from rip_control.loop import ControlLoop
from rip_control.motions.swing_up import SwingUp
from rip_control.stepping import run_for
from rip_drivers.imu.base import PoleSensor
from rip_drivers.servo.base import ArmServo
from rip_policy.contract import Contract
from rip_policy.export import as_policy, mlp_model
from rip_policy.handedness import contract_with_handedness
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import EbimuSettings, World, WorldSettings
from rip_telemetry.recording import Diagnostic, RunInfo, StateChange, write_recording

RSL_RL_POLICY = Path(__file__).resolve().parents[2] / "test/data/rsl_rl_export/policy.onnx"
_REPORT_PERIOD_S = 1.0
_AFTER_STOP_S = 0.5  # as in a clip of the black box
_START_LIMIT_S = 7.0
_FASTEST_POLE_RAD_S = 10.0  # that state feedback holds calmly through a servo at factory gains

Event = tuple[float, Callable[[World, ControlLoop], object]]  # seconds after the policy took over


class RecordedRun(NamedTuple):
    ticks: Ticks
    states: list[StateChange]
    info: RunInfo
    diagnostics: list[Diagnostic]

    def save(self, directory: Path) -> Path:
        write_recording(directory, *self)
        return directory


@dataclass
class Scenario:
    policy: Policy
    world: WorldSettings = field(default_factory=WorldSettings)
    rig_file: dict[str, Any] = field(default_factory=dict)
    contract_changes: dict[str, Any] = field(default_factory=dict)
    start: str = "lift"  # or "swing-up", or "never"
    seconds: float = 5.0
    prepare: Callable[[World, ControlLoop], object] = lambda *_: None
    events: list[Event] = field(default_factory=list)

    def change(self, part: str, **changes: Any) -> None:
        """`part` names a field of `WorldSettings`."""
        self.world = replace(self.world, **{part: replace(getattr(self.world, part), **changes)})

    def measure_rig(self) -> None:
        """Puts into the rig file what `rip setup` would."""
        self.rig_file["measured"] = {key: getattr(self.world.mechanics, key) for key in SWING_KEYS}

    def run(self) -> RecordedRun:
        """Through the real drivers and the devices' bytes. It ends soon after the arm stops."""
        rig_yaml = json.dumps(self.rig_file)
        rig = on_lockstep_ports(parse_rig(rig_yaml, "the scenario's rig"))
        contract = contract_with_handedness(self.policy).model_copy(update=self.contract_changes)
        world = World(self.world)
        with open_loop(LockstepHost(world), rig, self.policy, contract) as loop:
            log = _Log(world, loop)
            self.prepare(world, loop)
            self._play(log, world, loop, rig)
            loop.controller.on_change = lambda: None
        info = RunInfo(rig_yaml, "", self.policy.path.name, "", contract.model_dump_json(), True)
        return RecordedRun(loop.log.unpack(log.batches), log.states, info, log.diagnostics)

    def _play(self, log: "_Log", world: World, loop: ControlLoop, rig: Rig) -> None:
        def is_balancing() -> bool:
            return loop.controller.state is State.BALANCING

        log.run(0.3)
        if self.start == "never":
            return
        if self.start == "lift":
            world.lift()
        else:
            loop.controller.swing_up(SwingUp(rig, "reference"))
        log.run(_START_LIMIT_S, until=is_balancing)
        start_s = world.time_s
        for time_s, event in sorted(self.events, key=lambda each: each[0]):
            log.run(start_s + time_s - world.time_s, until=lambda: not is_balancing())
            if is_balancing():
                event(world, loop)
        log.run(start_s + self.seconds - world.time_s, until=lambda: not is_balancing())
        log.run(_AFTER_STOP_S)


class _Log:
    """What the monitor would record."""

    def __init__(self, world: World, loop: ControlLoop) -> None:
        self.batches: list[bytes] = []
        self.states: list[StateChange] = []
        self.diagnostics: list[Diagnostic] = []
        self._world, self._loop = world, loop
        self._report_s = world.time_s
        loop.controller.on_change = self._note_state
        self._note_state()

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end_s = self._world.time_s + seconds
        while (now_s := self._world.time_s) < end_s and not until():
            if now_s >= self._report_s:
                self._note_health()
            self.batches.append(
                run_for(self._loop, min(end_s, self._report_s) - now_s, until).tobytes()
            )

    def _note_state(self) -> None:
        status: dict[str, Any] = self._loop.controller.status
        self.states.append(StateChange(self._world.time_s, **status))

    def _note_health(self) -> None:
        now_s = self._world.time_s
        self._report_s = now_s + _REPORT_PERIOD_S
        for name, device in {"/imu": self._loop.imu, "/servo": self._loop.servo}.items():
            assert isinstance(device, PoleSensor | ArmServo)
            health = device.health()
            level = 2 if health.fault else int(bool(health.warnings))
            message = " ".join(health.warnings)
            self.diagnostics.append(Diagnostic(now_s, name, level, message, dict(health.values)))


def healthy_scenario(rng: random.Random) -> Scenario:
    """A trained policy near the reference rig, or state feedback designed for a random one."""
    servo = ServoModel(
        gain=rng.uniform(0.95, 1.05),
        lag_s=rng.uniform(0.025, 0.048),
        delay_s=rng.randint(0, 3) / 1000,
        p_scale=rng.uniform(0.7, 1.4),
        friction_nm=rng.uniform(0.02, 0.08),
        backlash_rad=rng.uniform(0.002, 0.006),
    )
    imu = EbimuSettings(
        delay_s=rng.randint(1, 3) / 1000,
        angle_bias_rad=rng.uniform(-0.004, 0.004),
        gyro_bias_rad_s=rng.uniform(-0.03, 0.03),
    )
    if trained := rng.choice([SHIPPED_POLICY, SHIPPED_POLICY, RSL_RL_POLICY, None, None, None]):
        policy, mechanics = load_policy(trained), near_the_reference(rng)
    else:
        mechanics = _random_mechanics(rng)
        policy = state_feedback(mechanics, servo.lag_s + servo.delay_s)
    mechanics = mechanics.matching({"dry_friction_rad_s2": rng.uniform(0, 0.1)})
    world = WorldSettings(
        mechanics, servo, imu=imu, arm_rad=rng.uniform(-3, 3), seed=rng.randrange(2**30)
    )
    scenario = Scenario(policy, world)
    if rng.random() < 0.5:
        scenario.measure_rig()
    if rng.random() < 0.7:
        taps_s = (rng.uniform(0.8, 1.6), rng.uniform(2.6, 3.4))
        scenario.events += [(time_s, lambda world, _: world.push()) for time_s in taps_s]
    return scenario


def near_the_reference(rng: random.Random) -> Mechanics:
    reference = Rig().mechanics()
    return reference.matching(
        {
            "natural_frequency_rad_s": reference.natural_frequency_rad_s * rng.uniform(0.9, 1.1),
            "coupling": reference.coupling * rng.uniform(0.9, 1.2),
            "viscous_friction_per_s": rng.uniform(0.02, 0.3),
        }
    )


def state_feedback(mechanics: Mechanics, lag_s: float) -> Policy:
    """By pole placement, on the tilt, its rate, the arm's angle and its rate."""
    frequency, coupling = mechanics.natural_frequency_rad_s, mechanics.coupling
    dynamics = [[0, 1, 0, 0], [frequency**2, 0, 0, coupling / lag_s], [0, 0, 0, 1]]
    dynamics.append([0, 0, 0, -1 / lag_s])
    drive = np.array([[0], [-coupling], [0], [1]]) / lag_s
    poles = [-frequency, -0.8 * frequency, -1, -1 / lag_s]
    gains = -place_poles(np.array(dynamics), drive, poles).gain_matrix[0]
    contract = Contract(taps=(0,), action_taps=(), holds_arm=True, arm_rate_filter=0.3)
    scales = [1, contract.pole_rate_scale_rad_s, 1, contract.arm_rate_scale_rad_s]
    weights = np.zeros((1, contract.width))
    weights[0, [0, 2, 3, 5]] = gains * scales / contract.max_speed_rad_s
    return as_policy(mlp_model([(weights, [0.0])]), contract, Path("state_feedback.onnx"))


def _random_mechanics(rng: random.Random) -> Mechanics:
    """One whose servo is fast enough to catch a tilt of 30°, were it not for its lag."""
    while True:
        mechanics = replace(
            random_rig(rng.randrange(2**30)).world.mechanics, handedness="reference"
        )
        frequency = mechanics.natural_frequency_rad_s
        reach_rad = mechanics.coupling * Contract().max_speed_rad_s / frequency
        if frequency < _FASTEST_POLE_RAD_S and reach_rad > math.radians(30):
            return mechanics
