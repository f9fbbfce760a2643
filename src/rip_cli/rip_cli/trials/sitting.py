"""An unattended spell on the devices: connecting, cooling, and getting past a hiccup."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from rip_bringup.session import open_loop
from rip_cli.commissioning.permit import Permit
from rip_cli.keyboard import stoppable_motion
from rip_cli.trials.protocol import TrialRunner, temperature_c
from rip_common import realtime
from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.ports import Host
from rip_common.rig import Rig
from rip_control.link import require_fast_link
from rip_control.loop import ControlLoop
from rip_control.stepping import MotionStoppedError, run_for
from rip_drivers.dynamixel.survey import clear_alert
from rip_drivers.port import SerialHost
from rip_policy.ready import ReadyPolicy

log = logging.getLogger(__name__)

HOT_C, COOLED_C = 60, 52  # well below any servo's own limit
NOTICE = (
    "The arm will turn at full speed, swing the pole up and drop it, again and again. It rests "
    f"while the servo is over {HOT_C} °C, and starts again by itself. Keep clear. Space stops it."
)
_LONGEST_COOLING_S = 1800.0
_ATTEMPTS, _RECOVERY_S = 3, 1.0
# What a busy computer or a radio causes. After any other fault, somebody should look at the rig.
_HICCUPS = (Code.SERVO_WATCHDOG, Code.STALE_COMMANDS, Code.LOOP_STALLED, Code.SENSOR_SILENT)

ResultT = TypeVar("ResultT")


class Sitting(ExitStack):
    """However its block ends, it ends with torque off."""

    def __init__(self, host: Host, rig: Rig, stop_requested: Callable[[], object]) -> None:
        super().__init__()
        self._rig, self._permit = rig, Permit(host, stop_requested)
        self.runner = TrialRunner(rig, self._permit.is_withdrawn)
        self._loop: ControlLoop | None = None

    @property
    def loop(self) -> ControlLoop:
        assert self._loop
        return self._loop

    def connect(self, policies: Sequence[ReadyPolicy]) -> None:
        """In the first one's mode. Refuses any that the devices are too slow for."""
        self.close()
        self._permit.require()
        if not self._loop:
            clear_alert(self._permit, self._rig.motor)
        first = policies[0]
        self._loop = loop = self.enter_context(
            open_loop(self._permit, self._rig, first.policy, first.contract)
        )
        loop.controller.actor.can_balance = False  # only a trial starts a policy
        for each in policies:
            require_fast_link(each.actor.period_s, loop.imu.period_s, loop.servo.round_trip_s)
        self._rest(0.02)  # past whatever queued up

    def trial(self, ready: ReadyPolicy, run: Callable[[ControlLoop], ResultT]) -> ResultT:
        """Runs it once the servo is cool and in the policy's mode, and again after a hiccup."""
        if (ready.actor.torque_nm is not None) != self.loop.servo.in_current_mode:
            self.connect([ready])
        attempts = 0
        while True:
            attempts += 1
            try:
                self._cool()
                return run(self.loop)
            except KeyboardInterrupt:
                self._permit.require_unexpired()
                raise
            except MotionStoppedError as stopped:
                self._permit.require()
                controller = self.loop.controller
                if stopped.fault.code not in _HICCUPS or attempts == _ATTEMPTS:
                    raise
                self._rest(_RECOVERY_S)
                if controller.fault:
                    raise
                log.warning("%s That has cleared, so this trial starts again.", stopped.fault.cause)

    def meanwhile(self, work: Callable[[], ResultT]) -> ResultT:
        """Keeps the loop running beside work that may be slow, as writing to a disk is."""
        with ThreadPoolExecutor(1, initializer=realtime.use_ordinary_priority) as worker:
            done = worker.submit(work)
            run_for(self.loop, float("inf"), done.done)
        return done.result()

    def _cool(self) -> None:
        if (heat_c := temperature_c(self.loop) or 0) < HOT_C:
            return
        self.runner.reset.hang(self.loop)
        log.warning(
            f"The servo is at {heat_c:.0f} °C. The trials go on by themselves at {COOLED_C}."
        )
        end_s = self.loop.host.now_s() + _LONGEST_COOLING_S
        while (temperature_c(self.loop) or 0) > COOLED_C:
            if fault := self.loop.controller.fault:
                raise MotionStoppedError(fault)
            if self.loop.host.now_s() > end_s:
                raise RipError(
                    f"The servo has not cooled in {_LONGEST_COOLING_S / 60:g} minutes. "
                    "Give it air, and run this again."
                )
            self._rest(1.0)

    def _rest(self, seconds: float) -> None:
        run_for(self.loop, seconds, self._permit.is_withdrawn)
        self._permit.require()


@contextmanager
def sitting_on_devices(rig: Rig) -> Iterator[Sitting]:
    """On the rig's ports, at the loop's priority. Any key or signal ends it."""
    realtime.settle_interpreter()
    with (
        stoppable_motion() as is_wanted_to_end,
        realtime.control_priority(),
        Sitting(SerialHost(), rig, is_wanted_to_end) as sitting,
    ):
        yield sitting
