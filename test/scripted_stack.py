"""Stand-ins round the live page: a stack that does as a test says, and a link that can fail."""

import math
import socket
import threading
import time
from contextlib import suppress
from functools import partial

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rip_msgs.msg import ParameterChange, RunInfo, State, TickBatch
from rip_msgs.srv import InjectFault, SwitchPolicy
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from rip_common.faults import Code
from rip_common.ros.base import HISTORY_QOS, LATCHED_QOS, stamp, stamp_ns
from rip_common.tick import pack_batch, tick_dtype
from rip_common.urdf import REFERENCE_URDF

_PERIOD_S = 0.1
_TRIGGERS = "stop", "reset", "start", "swing_up", "plant/push", "plant/clear_faults"


class ScriptedStack:
    """Publishes what a stack does, and lists in `calls` what it is asked."""

    def __init__(self, namespace, name="policy"):
        self._context = rclpy.Context()
        self._context.init()
        self._node = node = Node(
            name, namespace=namespace, context=self._context, start_parameter_services=False
        )
        self._info = node.create_publisher(RunInfo, "run_info", LATCHED_QOS)
        self._states = node.create_publisher(State, "state", HISTORY_QOS)
        self._ticks = node.create_publisher(TickBatch, "ticks", HISTORY_QOS)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        for service in _TRIGGERS:
            node.create_service(Trigger, service, partial(self._serve, service))
        node.create_service(InjectFault, "plant/inject_fault", partial(self._serve, None))
        node.create_service(SwitchPolicy, "switch_policy", self._switch)
        node.create_service(SetParametersAtomically, "~/set_parameters_atomically", self._set)
        self._parameters = node.create_publisher(ParameterChange, "policy_parameters", HISTORY_QOS)
        node.create_subscription(Float64, "arm_target", self._on_target, 10)
        self._count = 0
        self.begin()
        node.create_timer(_PERIOD_S, self._publish)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(node)
        self._spinner = threading.Thread(target=self._executor.spin)
        self._spinner.start()

    def close(self):
        self._executor.shutdown()
        self._spinner.join()
        self._node.destroy_node()
        self._context.shutdown()

    def begin(self):
        self.calls, self.refusal, self.warning = [], "", ""
        self.has_imu = True
        self.backlog_s = 0.0  # the next batch reaches back this far
        self.arm_rad = self.wanted_rad = 0.0
        self.enter(State.WAITING)

    def describe(self, policy="balance.onnx", *, mock=True, holds_arm=True):
        self._info.publish(
            RunInfo(
                urdf=REFERENCE_URDF.read_text(),
                policy_path=policy,
                contract_json='{"holds_arm": true}' if holds_arm else "{}",
                use_mock_hardware=mock,
            )
        )

    def offer(self, **parameters):
        values = list(parameters.values())
        self._parameters.publish(
            ParameterChange(names=[*parameters], values=values, defaults=values)
        )

    def _switch(self, request, response):
        return self._serve(request.policy, request, response)

    def _set(self, request, response):
        self.calls += [(each.name, each.value.double_value) for each in request.parameters]
        response.result.successful = True
        return response

    def enter(self, state, cause="", code=""):
        self.state = state
        latched = code == Code.STOP_REQUESTED
        self._states.publish(State(state=state, cause=cause, code=code, latched=latched))

    def _serve(self, service, request, response):
        self.calls.append(service or request.fault)
        response.success, response.message = not self.refusal, self.refusal
        if service == "stop" and response.success:
            self.enter(State.FAULT, "Stop was pressed.", Code.STOP_REQUESTED.value)
        elif service == "reset":
            self.enter(State.WAITING)
        return response

    def _on_target(self, target):
        self.calls.append(round(math.degrees(target.data)))
        self.wanted_rad = self.arm_rad + math.remainder(target.data - self.arm_rad, math.tau)

    def _publish(self):
        now_s = time.monotonic()
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if self.warning else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=self.warning,
        )
        array = DiagnosticArray(status=[status, DiagnosticStatus(name="/another_rig/imu")])
        array.header.stamp = stamp(now_s)
        self._diagnostics.publish(array)
        if not self.has_imu:
            return
        count, self.backlog_s = 5 + round(self.backlog_s / 0.002), 0.0
        ticks = np.zeros(count, tick_dtype(0))
        ticks["index"] = self._count + np.arange(count)
        ticks["time_s"] = now_s + np.arange(1 - count, 1) * 0.002
        ticks["steps"], ticks["state"] = 1, self.state
        reach_rad = np.arange(1, count + 1) * _PERIOD_S / count  # the target walks at 1 rad/s
        walk_rad = np.clip(self.wanted_rad, self.arm_rad - reach_rad, self.arm_rad + reach_rad)
        ticks["arm_rad"] = ticks["arm_target_rad"] = walk_rad
        self.arm_rad, self._count = walk_rad[-1], self._count + count
        self._ticks.publish(pack_batch(stamp_ns(now_s), [tick.tobytes() for tick in ticks]))


class Relay:
    """Forwards a loopback port, as an SSH tunnel does."""

    def __init__(self, to_port):
        self._to_port = to_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._flowing = threading.Event()
        self.restore()
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Holds every byte back until `restore`."""
        self._flowing.clear()

    def drop(self):
        """Cuts every connection, and each new one until `restore`. Held bytes are lost."""
        self._is_dropping = True
        for end in self._sockets[1:]:
            _cut(end)
        self._flowing.set()

    def restore(self):
        self._is_dropping = False
        self._flowing.set()

    def close(self):
        self.drop()
        _cut(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self._is_dropping:
                    _cut(near)
                    continue
                try:
                    far = socket.create_connection(("127.0.0.1", self._to_port))
                except ConnectionError:
                    _cut(near)
                    continue
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


def _cut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
