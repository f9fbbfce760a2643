"""The ROS side of a controller: what it publishes, and its verdict on the run."""

import logging
import math
import time
from functools import partial
from typing import Any

from rclpy.duration import Duration
from rip_msgs import msg
from sensor_msgs.msg import JointState

from rip_common import supervision
from rip_common.rig import Rig
from rip_common.rig_file import read_rig_text
from rip_common.ros.base import HISTORY_QOS, LATCHED_QOS, RipNode, stamp, stamp_ns
from rip_common.signals import State
from rip_common.tick import pack_batch
from rip_common.timing import PeriodicTasks, Task
from rip_control.tick_log import TickLog, loop_health

log = logging.getLogger(__name__)


class ControllerNode(RipNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.rig: Rig = self.declare_rig()
        self.is_supervised = self.setting(*supervision.PARAMETER)
        self._period_s = self.declare_publish_period_s()
        self._recent: list[bytes] = []
        self._joints = JointState(name=["arm", "pole"], position=[0.0] * 2, velocity=[0.0] * 2)
        self._has_balanced = self.came_down = False
        self._state: object = State.WAITING

    def advertise(self, tick_log: TickLog, **policy_info: str) -> None:
        self.log = tick_log
        self._ticks = self.create_publisher(msg.TickBatch, "ticks", HISTORY_QOS)
        self._states = self.create_publisher(msg.State, "state", HISTORY_QOS)
        self._joint_states = self.create_publisher(JointState, "joint_states", 10)
        self._run_info = self.create_publisher(msg.RunInfo, "run_info", LATCHED_QOS)
        self._rig_info = {
            "rig_yaml": read_rig_text(self.rig_path) if self.rig_path else "",
            "urdf": self.rig.robot_description(use_mock_hardware=self.use_mock_hardware),
            "use_mock_hardware": self.use_mock_hardware,
        }
        self.announce(**policy_info)

    def announce(self, **policy_info: str | float) -> None:
        self._run_info.publish(msg.RunInfo(**self._rig_info, **policy_info))

    def flush_ticks(self) -> None:
        """On the control thread, before ticks of another width may come."""
        self._publish_ticks()
        self._recent = []

    def begin(self, more_tasks: list[Task]) -> PeriodicTasks:
        """Call on the control thread, once both devices are connected."""
        own = [(self._period_s, self._publish_ticks), (self._period_s, self._publish_joints)]
        tasks = [*own, (1.0, self._publish_health), *more_tasks]
        self._tasks = PeriodicTasks(tasks, time.monotonic())
        self.log.controller.on_change = self._note_state
        self._note_state()
        self._report()
        return self._tasks

    def finish(self) -> None:
        self._tasks.run_due(-math.inf)
        self._publish_ticks()
        self._publish_health()
        self._report()
        # A reader that hears of our exit first drops the last ticks.
        self._ticks.wait_for_all_acked(Duration(seconds=0.5))

    def _note_state(self) -> None:
        # Deferred, because a change may come just before a stop is written.
        status = self.log.controller.status
        # Nothing holds the pole up any more, whether or not a later sample shows it down.
        self.came_down |= self._state == State.BALANCING and status["state"] != State.BALANCING
        self._state = status["state"]
        self._has_balanced |= status["state"] == State.BALANCING
        self._tasks.defer(partial(self._publish_state, time.monotonic(), status))

    def _publish_state(self, time_s: float, status: dict[str, Any]) -> None:
        self._states.publish(msg.State(stamp=stamp(time_s), time_s=time_s, **status))
        log.info("%s: %s", State(status["state"]).label.capitalize(), status["cause"])

    def _publish_ticks(self) -> None:
        if packed := self.log.take_packed():
            self._ticks.publish(pack_batch(stamp_ns(self.log.last_time_s), packed))
            self._recent += packed

    def _publish_joints(self) -> None:
        is_heard = self._joint_states.get_subscription_count()
        if is_heard and self.log.latest and time.monotonic() - self.log.last_time_s < 0.05:
            pole, arm = self.log.latest
            joints = self._joints
            joints.header.stamp = stamp(pole.received_s)
            joints.position[0], joints.position[1] = arm.angle_rad, pole.angle_rad
            joints.velocity[0] = self.log.controller.actor.arm_rate_rad_s
            joints.velocity[1] = pole.rate_rad_s
            self._joint_states.publish(joints)

    def _publish_health(self) -> None:
        recent, self._recent = self._recent, []
        self.publish_health(loop_health(self.log.unpack(recent), self.log))

    def _report(self) -> None:
        """What decides the exit code, straight from the loop: the monitor may hear nothing."""
        if self.is_supervised:
            controller = self.log.controller
            verdict = controller.status | {"state": controller.state.label, "ticks": self.log.count}
            supervision.report(**verdict, fell=self.came_down, balanced=self._has_balanced)
