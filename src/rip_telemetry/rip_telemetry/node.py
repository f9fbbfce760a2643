"""Watches a stack from its own process, so that no disk or terminal can delay a tick."""

import json
import logging
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.serialization import deserialize_message
from rip_msgs import msg

from rip_common.errors import RipError
from rip_common.health import Health
from rip_common.output_paths import prepare_recording_directory
from rip_common.realtime import give_way_to_ports
from rip_common.ros.base import HISTORY_QOS, LATCHED_QOS, RipNode
from rip_common.ros.inbox import Mailbox
from rip_common.ros.process import ros_process, spin_in_background
from rip_common.run_options import parameter
from rip_common.signals import State
from rip_common.tick import Ticks, unpack_batch
from rip_telemetry.black_box import BlackBox, store_directory
from rip_telemetry.statistics import Summary
from rip_telemetry.tick_widths import concatenate_ticks

if TYPE_CHECKING:
    from rip_telemetry.recorder import Recorder
    from rip_telemetry.rig_watch import RigWatch

log = logging.getLogger(__name__)

_PERIOD_S = 0.25
_HEALTH_PERIOD_S = 1.0
_COUNTERS = ("frames_lost", "junk_bytes", "replies_lost", "bad_packets", "commands_refused")
_REPEAT_WARNING_S = 60.0


class MonitorNode(RipNode):
    def __init__(self) -> None:
        super().__init__("monitor")
        record = self.setting(*parameter("record"))
        self._print_status = self.setting("print_status", False, "Print JSON lines on stdout")
        self._logs_states = self.setting("log_states", True, "No controller here logs its own")
        self._ticks = Mailbox(self, msg.TickBatch, "ticks", HISTORY_QOS, raw=True)
        self._states = Mailbox(self, msg.State, "state", HISTORY_QOS)
        self._run_info = Mailbox(self, msg.RunInfo, "run_info", LATCHED_QOS)
        self._parameter_changes = Mailbox(
            self, msg.ParameterChange, "policy_parameters", HISTORY_QOS
        )
        self._reports = Mailbox(self, DiagnosticArray, "/diagnostics", 100, raw=True)
        self._summary = Summary()
        self._stop: dict[str, Any] = {}
        self._black_box = BlackBox(
            store_directory(),
            self.setting(*parameter("motor_port")),
            saves_falls=self.setting("saves_falls", True, "Give each fall a black-box clip"),
        )
        self._recorder = _start_recorder(Path(record)) if record else None
        self._rig_watch: RigWatch | None = None
        self._rig_warning: str | None = None
        self._warned_s: dict[str, float] = {}
        self._health_due_s = 0.0

    def catch_up(self) -> None:
        for info in self._run_info.take_all():
            self._on_run_info(info)
        for change in self._parameter_changes.take_all():
            self._black_box.add_parameters(change)
            if self._recorder:
                self._recorder.add_parameters(change)
        for state in self._states.take_all():
            self._on_state(state)
        if batches := [unpack_batch(batch) for batch in self._ticks.take_all()]:
            self._on_ticks(batches[-1][0], concatenate_ticks([ticks for _, ticks in batches]))
        else:
            self._black_box.save_pending_clip()
        for report in self._reports.take_all():
            self._on_report(report)
        if (now_s := time.monotonic()) >= self._health_due_s:
            self._health_due_s = now_s + _HEALTH_PERIOD_S - _PERIOD_S / 2
            self.publish_health(self._health())

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        self._black_box.close()

    def require_whole_recording(self) -> None:
        """For a launch file. `rip run` reads the status lines."""
        if self._recorder and self._recorder.warning and not self._print_status:
            raise RipError(f"The recording in {self._recorder.directory} is not whole.")

    def _on_run_info(self, info: msg.RunInfo) -> None:
        if not (info.switched_s and self._rig_watch):  # another policy is not another rig
            self._rig_watch = _watch_for(info.rig_yaml)
        self._black_box.add_info(info)
        if self._recorder:
            self._recorder.add_info(info)

    def _on_state(self, state: msg.State) -> None:
        summary = self._summary
        summary.state, summary.cause = State(state.state), state.cause
        summary.falls, summary.faults = state.falls, state.faults
        self._stop = {"code": state.code, "latched": state.latched}
        if self._logs_states:
            log.info("%s: %s", summary.state.label.capitalize(), state.cause)
        self._black_box.add_state(state)
        if self._recorder:
            self._recorder.add_state(state)

    def _on_ticks(self, stamp_ns: int, ticks: Ticks) -> None:
        self._summary.add(ticks)
        self._black_box.add_ticks(ticks)
        if self._recorder:
            self._recorder.add_ticks(stamp_ns, ticks)
        if self._rig_watch:
            self._rig_warning = self._rig_watch.add(ticks)

    def _on_report(self, report: bytes) -> None:
        ours = [
            status
            for status in deserialize_message(report, DiagnosticArray).status
            if (status.name.rpartition("/")[0] or "/") == self.get_namespace()
        ]
        for status in ours:
            self._on_status(status)
        if ours:
            self._black_box.add_diagnostics(report)
        if ours and self._recorder:
            self._recorder.add_diagnostics(report)

    def _health(self) -> Health:
        health = Health("monitor", warnings=[self._rig_warning] if self._rig_warning else [])
        if self._recorder:
            health.values = self._recorder.counts
            health.warnings += filter(None, [self._recorder.warning])
        return health

    def show_status(self) -> None:
        figures: dict[str, Any] = self._summary.figures() | self._stop
        if self._recorder:
            figures |= {"recording": str(self._recorder.directory), **self._recorder.counts}
            figures["recording_problem"] = self._recorder.warning
        if self._black_box.last_saved:
            figures["black_box"] = str(self._black_box.last_saved)
        if self._print_status and self._summary.cause:
            print(json.dumps(figures), flush=True)

    def _on_status(self, status: DiagnosticStatus) -> None:
        counters = {each.key: each.value for each in status.values if each.key in _COUNTERS}
        self._summary.counters |= {key: int(float(value)) for key, value in counters.items()}
        # The figures in a warning change from second to second, and its words do not.
        kind = "".join(filter(str.isalpha, status.message))
        if status.level == DiagnosticStatus.WARN and time.monotonic() > self._warned_s.get(kind, 0):
            self._warned_s[kind] = time.monotonic() + _REPEAT_WARNING_S
            log.warning("%s", status.message)


def _start_recorder(directory: Path) -> "Recorder":
    from rip_telemetry.recorder import Recorder  # other runs are spared the MCAP library

    return Recorder(prepare_recording_directory(directory))


def _watch_for(rig_yaml: str) -> "RigWatch | None":
    if "identified" not in rig_yaml:  # spares other runs the rig file's parser
        return None
    from rip_common.rig_file import parse_rig
    from rip_telemetry.rig_watch import RigWatch

    identified = parse_rig(rig_yaml, "The running policy's rig file").identified
    return RigWatch(identified) if identified else None


def main() -> None:
    with ros_process() as exit_request:
        node = MonitorNode()
        with closing(node), spin_in_background([node]):
            give_way_to_ports()
            while not exit_request.made:
                time.sleep(_PERIOD_S)
                node.catch_up()
                node.show_status()
            time.sleep(_PERIOD_S)  # for the last ticks of a stack that got the same signal
            node.catch_up()
        node.show_status()
        node.require_whole_recording()


if __name__ == "__main__":
    main()
