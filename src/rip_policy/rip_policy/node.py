"""The policy's node, which puts a policy in the loop: on ports, or as a process of its own."""

import logging
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from rclpy.node import Node
from rip_msgs import msg
from std_msgs.msg import Float64

from rip_common import realtime, supervision
from rip_common.devices import Sensor, Servo
from rip_common.errors import ERROR_PREFIX, EXIT_ERROR, RipError
from rip_common.logs import write_stderr
from rip_common.request_queue import EXPIRED, RequestQueue, Response
from rip_common.ros.base import CONTROL_QOS
from rip_common.ros.inbox import Mailbox, MailboxScheduler
from rip_common.ros.process import ros_process, spin_in_background
from rip_common.ros.services import offer_requests
from rip_common.run_options import parameter
from rip_common.timing import Task
from rip_control.loop import connected_loop
from rip_control.node import ControllerNode
from rip_control.requests import Requests
from rip_control.states import Controller
from rip_control.tick_log import TickLog
from rip_control.topics import TopicSensor, TopicServo
from rip_policy.ready import PolicyRequest, ReadyPolicy, split_overrides
from rip_policy.switching.node import PolicyChanges
from rip_policy.watchdog import WATCHDOG

log = logging.getLogger(__name__)

_DISCOVERY_S = 5.0  # enough to hear drivers that run already


class PolicyNode(ControllerNode):
    def __init__(self, exit_request: realtime.ExitRequest) -> None:
        super().__init__("policy")
        self._exit_request = exit_request
        path, overrides = self.setting(*parameter("policy")), self.setting(*parameter("contract"))
        self._seconds = self.setting(*parameter("seconds")) or math.inf
        self._swing_up_at_start = self.setting(*parameter("swing_up"))
        self._is_swing_up_stale = False
        signal.signal(signal.SIGCONT, lambda *_: self.forget_swing_up())
        if not path:
            raise RipError(
                "No policy is given. Set the `policy` parameter to an ONNX or Python file."
            )
        # For what a controller writes: our own is for `rip run`, and can block.
        sys.stdout = sys.stderr
        WATCHDOG.on_stuck = _abandon
        handedness = self.rig.handedness(use_mock_hardware=self.use_mock_hardware)
        first = PolicyRequest(
            Path(path).expanduser(), split_overrides(overrides), self.rig, handedness
        )
        ready = ReadyPolicy.load(first)
        self.advertise(TickLog(Controller(ready.actor, self.rig)), **ready.info)
        self._queue = RequestQueue(time.monotonic)
        self._changes = PolicyChanges(self, self._queue, first, ready)

    def forget_swing_up(self) -> None:
        """After a suspension or a long wait, whoever asked for it may be gone."""
        self._is_swing_up_stale = True

    def run(
        self, imu: Sensor, servo: Servo, nodes: Sequence[Node] = (), tasks: Sequence[Task] = ()
    ) -> None:
        """Until it is asked to end. `nodes` and `tasks` are those of drivers in this process."""
        queue, exit_request = self._queue, self._exit_request
        requests = Requests(
            self.log.controller, servo, self.rig, use_mock_hardware=self.use_mock_hardware
        )
        self._offer(queue, requests)
        with (
            spin_in_background([self, *nodes], partial(self._await_slack, imu)),
            closing(self._changes),
            connected_loop(imu, servo, self.log, self.rig, queue) as loop,
        ):
            self._changes.loop = loop
            if refused := realtime.enter_control_loop():
                missing = " or ".join(refused)
                log.info("Running without %s; rip doctor says how to allow it.", missing)
            exit_request.take_ctrl_c()
            loop.tasks = self.begin([*tasks])
            if self._swing_up_at_start and self._is_swing_up_stale:
                log.warning("No swing-up. %s", EXPIRED.message)
            elif self._swing_up_at_start:  # in one batch with any stop from while connecting
                queue.put(requests.swing_up).add_done_callback(supervision.say_why_not)
            loop.run(self._seconds, exit_request)
        self.finish()
        if not (self.is_supervised or exit_request.made):
            self._fail_unless_all_went_well()

    def _await_slack(self, imu: Sensor) -> None:
        if wait_s := self.log.time_to_slack_s(time.monotonic(), imu.period_s):
            time.sleep(wait_s)

    def _fail_unless_all_went_well(self) -> None:
        """A launch file has only this process's exit code to go by."""
        controller = self.log.controller
        if controller.fault or self.came_down:
            raise RipError(f"The pole fell, or the arm was stopped. {controller.cause}")

    def _offer(self, queue: RequestQueue, requests: Requests) -> None:
        def stop() -> Response:
            self._changes.switcher.cancel()
            return requests.stop()

        handlers = {name: getattr(requests, name) for name in ("reset", "start", "swing_up")}
        handlers["stop"] = stop
        offer_requests(self, queue, handlers)
        if self.is_supervised:
            supervision.take_requests(queue, handlers)

        def on_arm_target(target: Float64) -> None:
            queue.put(partial(requests.move_arm_to, target.data))

        self.create_subscription(Float64, "arm_target", on_arm_target, 1)


def _abandon(problem: str) -> None:
    """The control thread is lost for good. The servo stopped by itself when its commands did."""
    write_stderr(f"{ERROR_PREFIX}{problem} Correct it.\n")
    time.sleep(0.1)  # for the thread that writes that
    os._exit(EXIT_ERROR)


def main() -> None:
    with ros_process() as exit_request:
        node = PolicyNode(exit_request)
        text = "Give up if the drivers are not heard within this many seconds; 0 never does"
        limit_s = node.setting("discovery_limit_s", 0.0, text, (0.0, 1e9)) or math.inf
        ready_s = time.monotonic()

        def on_wait() -> None:
            if exit_request.made:
                raise SystemExit
            waited_s = time.monotonic() - ready_s
            if limit_s == math.inf and waited_s > _DISCOVERY_S:
                node.forget_swing_up()
            if waited_s > limit_s:
                raise RipError(
                    "The policy never heard the drivers, although they run on this computer. "
                    "Let the firewall pass UDP on loopback, or run without --split."
                )

        host = MailboxScheduler(node)
        poles = Mailbox(node, msg.PoleSample, "pole", CONTROL_QOS)
        arms = Mailbox(node, msg.ArmSample, "arm", CONTROL_QOS)
        publish = node.create_publisher(msg.ArmCommand, "command", CONTROL_QOS).publish
        servo = TopicServo(host, arms, on_wait, msg.ArmCommand(is_logged=True), publish)
        node.run(TopicSensor(host, poles, on_wait), servo)


if __name__ == "__main__":
    main()
