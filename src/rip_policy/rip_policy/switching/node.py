"""The services and parameters that change the policy of a running node."""

import logging
import os
import time
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import Parameter
from rclpy.task import Future
from rip_msgs.msg import ParameterChange
from rip_msgs.srv import SwitchPolicy
from std_srvs.srv import Trigger

from rip_common.discovery import NETWORK_VARIABLE
from rip_common.errors import RipError
from rip_common.request_queue import EXPIRED, EXPIRY_S, RequestQueue, Response
from rip_common.ros.base import HISTORY_QOS
from rip_control.loop import ControlLoop
from rip_control.node import ControllerNode
from rip_policy.policy import require_parameter_value
from rip_policy.ready import PolicyRequest, ReadyPolicy
from rip_policy.switching.handover import hand_over
from rip_policy.switching.paths import PolicyFolders
from rip_policy.switching.switcher import CANCELLED, Switcher, in_background

log = logging.getLogger(__name__)

_MARGIN_S = 0.2  # for a request that was begun just before it expired


class PolicyChanges:
    """Offers them on the policy's node."""

    def __init__(
        self, node: ControllerNode, queue: RequestQueue, first: PolicyRequest, running: ReadyPolicy
    ) -> None:
        self.loop: ControlLoop | None = None
        self._node, self._queue, self._policy = node, queue, running.policy
        is_on_network = os.environ.get(NETWORK_VARIABLE) == "1"
        self._folders = PolicyFolders(first.path, is_on_network=is_on_network)
        self.switcher = Switcher(first, self._folders, node.log.controller)
        self._changes = node.create_publisher(ParameterChange, "policy_parameters", HISTORY_QOS)
        self._defaults: dict[str, float] = {}  # of the parameters that are declared
        self._values: dict[str, float] = {}
        self._declare(time.monotonic(), takes_overrides=True)
        node.add_on_set_parameters_callback(self._on_set)
        # A group of their own, or the stop service would wait for them.
        offer = partial(node.create_service, callback_group=ReentrantCallbackGroup())
        offer(SwitchPolicy, "switch_policy", self._on_switch)
        offer(Trigger, "list_policies", self._on_list)

    def close(self) -> None:
        self.switcher.cancel()

    async def _on_switch(self, request: Any, response: Any) -> Any:
        try:
            ready = await self._outcome(self.switcher.prepare(request.policy, request.contract))
            switched_s = self._between_ticks(partial(self._hand_over, ready))
        except RipError as error:
            response.message = f"{error} The policy is still {self._policy.path.name}."
            log.warning("No switch. %s", response.message)
            return response
        self._policy = ready.policy
        self._node.announce(switched_s=switched_s, **ready.info)
        self._declare(switched_s, takes_overrides=False)
        response.success, response.message = True, f"Switched to {ready.policy.path.name}."
        log.info("%s", response.message)
        return response

    async def _on_list(self, _: Any, response: Any) -> Any:
        names = await self._outcome(in_background(self._folders.policies))
        response.success, response.message = True, "\n".join(filter(str.isprintable, names))
        return response

    def _hand_over(self, ready: ReadyPolicy) -> None:
        if self.switcher.is_cancelled or not self.loop:
            raise RipError(CANCELLED)
        self._node.flush_ticks()
        hand_over(self.loop, ready)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {each.name: each.value for each in parameters if each.name in self._defaults}

        def apply() -> None:
            for name, value in values.items():
                self._policy.set_parameter(name, value)

        try:
            for name, value in values.items():
                require_parameter_value(name, value)
            if values:
                self._publish(self._between_ticks(apply), values)
        except RipError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _declare(self, time_s: float, *, takes_overrides: bool) -> None:
        """`ros2 param set` sends 30 as an integer and 30.5 as a double, so the type is open."""
        node, policy = self._node, self._policy
        earlier, self._defaults = self._defaults, {}
        for name in earlier:
            node.undeclare_parameter(name)
        defaults = {name: float(value) for name, value in policy.parameters.items()}
        for name, default in defaults.items():
            text = f"Of PARAMETERS in {policy.path.name}"
            descriptor = ParameterDescriptor(description=text, dynamic_typing=True)
            value = node.declare_parameter(name, default, descriptor, not takes_overrides).value
            if value != default:
                require_parameter_value(name, value)
                policy.set_parameter(name, value)
        self._defaults, self._values = defaults, {}
        self._publish(time_s, {name: node.get_parameter(name).value for name in defaults})

    def _publish(self, time_s: float, changed: dict[str, Any]) -> None:
        self._values |= {name: float(value) for name, value in changed.items()}
        self._changes.publish(
            ParameterChange(
                time_s=time_s,
                names=list(self._defaults),
                values=list(self._values.values()),
                defaults=list(self._defaults.values()),
            )
        )

    def _between_ticks(self, work: Callable[[], None]) -> float:
        """Has the control thread do it. Returns a time that parts earlier ticks from the rest."""
        done_s = 0.0

        def handler() -> Response:
            nonlocal done_s
            try:
                work()
            except RipError as error:
                return Response(False, str(error))
            done_s = self._node.log.time_between_ticks(time.monotonic())
            return Response(True, "")

        try:
            answer = self._queue.put(handler).result(EXPIRY_S + _MARGIN_S)
        except futures.TimeoutError:
            answer = EXPIRED
        if not answer.success:
            raise RipError(answer.message)
        return done_s

    async def _outcome(self, work: futures.Future[Any]) -> Any:
        """Leaves the executor free for other requests meanwhile."""
        executor = self._node.executor
        assert executor
        done = Future(executor=executor)

        def wake(_: object) -> None:
            done.set_result(True)
            executor.wake()

        work.add_done_callback(wake)
        await done
        return work.result()
