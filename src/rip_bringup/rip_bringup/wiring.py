"""Which processes make up a stack, and their parameters: for launch files and the CLI alike."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from rip_bringup.assets import SHIPPED_POLICY
from rip_common import extras
from rip_common.discovery import NETWORK_VARIABLE, configure_discovery
from rip_common.errors import RipError
from rip_common.output_paths import prepare_recording_directory
from rip_common.run_options import RunOptions

Parameter = bool | int | float | str

_DISCOVERY_LIMIT_S = 30.0  # the drivers may take ten seconds to configure their devices
_MODULES = {
    "plant": "rip_sim.node",
    "composed": "rip_bringup.composed",
    "imu": "rip_drivers.imu.node",
    "servo": "rip_drivers.servo.node",
    "policy": "rip_policy.node",
    "tick_logger": "rip_bringup.tick_logger",
    "monitor": "rip_telemetry.node",
    "view": "rip_telemetry.view",  # its server: a supervisor holds the port itself
}


@dataclass(frozen=True)
class Process:
    executable: str
    parameters: dict[str, Parameter] = field(default_factory=dict)
    descriptors: tuple[int, ...] = ()  # that it inherits from a supervisor

    @property
    def module(self) -> str:
        return _MODULES[self.executable]

    @property
    def is_essential(self) -> bool:
        """Whether the stack ends when this process does."""
        return self.executable in ("plant", "composed", "imu", "servo", "policy")

    @property
    def stops_last(self) -> bool:
        """The arm stops while the plant still answers; the monitor then takes the last ticks."""
        return self.executable in ("plant", "monitor", "view")


def processes(
    options: RunOptions, *, supervised: bool = False, auto_lift: bool = True
) -> list[Process]:
    """`supervised` is for `rip run`, which talks to them over pipes."""
    require_two_ports(options.imu_port, options.motor_port)
    parts = options.parts
    has_drivers, has_policy = "drivers" in parts, "policy" in parts
    if options.use_mock_hardware and has_drivers:
        extras.require("sim", needed_by="Mock hardware")
    if has_policy:
        extras.require_imports_of(Path(_absolute(options.policy)))
    record = str(prepare_recording_directory(Path(options.record))) if options.record else ""
    policy_path = _absolute(options.policy) or str(SHIPPED_POLICY)
    options = replace(options, rig=_absolute(options.rig), policy=policy_path, record=record)
    if options.use_mock_hardware:
        options = replace(options, imu_port=_mock_port("imu"), motor_port=_mock_port("motor"))

    def given(*names: str) -> dict[str, Parameter]:
        return {name: getattr(options, name) for name in names}

    shared = given("rig", "use_mock_hardware") | {"supervised": supervised}
    imu = shared | given("imu_port", "assume_reference", "publish_rate_hz")
    servo = shared | given("motor_port", "assume_reference", "home_here")
    policy = shared | given("policy", "contract", "swing_up", "seconds", "publish_rate_hz")
    stack = []
    if options.use_mock_hardware and has_drivers:
        plant = given("rig", "imu_port", "motor_port", "faults")
        stack.append(Process("plant", plant | {"auto_lift": auto_lift and not options.swing_up}))
    if options.composed and options.has_whole_loop:
        stack.append(Process("composed", imu | servo | policy))
    else:
        if has_drivers:
            stack += [
                Process("imu", imu),
                Process("servo", servo | {"offers_stop": not has_policy, "awaits_imu": True}),
            ]
        if has_policy:
            limit_s = _DISCOVERY_LIMIT_S * has_drivers
            stack.append(Process("policy", policy | {"discovery_limit_s": limit_s}))
        elif has_drivers:
            stack.append(Process("tick_logger", shared | given("publish_rate_hz")))
    if "monitor" in parts:
        monitor = {"print_status": supervised, "log_states": not has_policy}
        stack.append(Process("monitor", given("record", "motor_port") | monitor))
    if "view" in parts:
        stack.append(
            Process("view", {"any_namespace": parts == {"view"} and not options.namespace})
        )
    return stack


def require_two_ports(imu_port: str, motor_port: str) -> None:
    if imu_port and motor_port and Path(imu_port).resolve() == Path(motor_port).resolve():
        raise RipError(f"{imu_port} is given for both devices. Give each its own port.")


def environment(options: RunOptions) -> dict[str, str]:
    variables = {**os.environ, NETWORK_VARIABLE: str(int(options.network))}
    configure_discovery(variables)
    # Nothing here multiplies large matrices, and idle worker threads cost memory and start-up.
    return variables | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute()) if path else ""


def _mock_port(device: str) -> str:
    return str(Path(tempfile.gettempdir(), f"rip-{os.urandom(4).hex()}-{device}"))
