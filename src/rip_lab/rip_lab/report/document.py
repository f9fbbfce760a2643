"""The report itself: as a page, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.signals import State
from rip_lab import page
from rip_lab.recording import Recording, read_recording
from rip_lab.report import figures, plots, policies
from rip_lab.report.analysis import Analysis
from rip_lab.report.findings import find, unjudged
from rip_lab.report.replay import Replay, replay

_HEADLINES = ("duration_s", "balancing_s", "falls", "tilt_rms_rad", "rate_hz", "latency_p99_s")
_MAX_ROWS = 200
_TABLES = (
    (
        "Episode figures",
        figures.EPISODE_LABELS,
        "While balancing; the tilt leaves out the catch after a swing-up. "
        "The reward is the published recipe's, on readings in place of the truth.",
    ),
    (
        "Measured from the motion",
        figures.FIT_LABELS,
        "A dash: the motion does not settle it. A light push on the pole gives enough.",
    ),
    ("Run and timing", figures.RUN_LABELS, ""),
)


@dataclass(frozen=True)
class Report:
    run: Analysis
    findings: dict[str, page.Finding]
    replay: Replay | None

    @classmethod
    def of(
        cls,
        path: Path,
        policy: Path | None = None,
        overrides: Sequence[str] = (),
        *,
        observations: bool = False,
    ) -> "Report":
        """`policy` is the file to replay. It is the only code that is run.

        The report itself has no use for the `observations`.
        """
        recording = read_recording(path, observations=observations)
        try:
            _ = recording.rig
        except RipError as error:  # a later rip's, say; the ticks are still worth reading
            recording.damage.append(f"The rig is taken to be the reference rig. {error}")
            recording.rig = Rig()
        run, replayed = (
            Analysis(recording),
            replay(recording, policy, overrides) if policy else None,
        )
        return cls(run, find(run), replayed)

    @property
    def name(self) -> str:
        path = self.run.recording.path.resolve()
        in_a_bag = path.is_file() and path.with_name("metadata.yaml").exists()
        return path.parent.name if in_a_bag else path.name

    @property
    def caveat(self) -> str:
        """What the recording does not settle, where the findings leave the question open."""
        subjects = unjudged(self.run)
        if not subjects or self.findings.keys() - {"fell", "weak_policy", "oscillation"}:
            return ""
        return (
            f"This recording cannot tell: {', '.join(subjects)}. Ten seconds of balancing with "
            "a few light taps on the pole can."
        )

    def as_json(self) -> dict[str, Any]:
        values: dict[str, Any] = {
            "recording": str(self.run.recording.path),
            "policy_sha256": self.run.recording.info.policy_sha256,
            "policies": policies.switches(self.run.recording),
            "parameter_changes": policies.parameter_changes(self.run.recording),
            **self.run.figures,
            "fault_codes": [change.code for change in figures.faults(self.run.recording)],
            "findings": [{"kind": kind, **asdict(each)} for kind, each in self.findings.items()],
        }
        if self.replay:
            values["replay"] = {k: v for k, v in vars(self.replay).items() if k != "actions"}
        return values

    def as_text(self) -> str:
        headlines = (f"{name}: {value}" for name, value in self.headlines().items())
        lines = [self.name, "  " + "; ".join(headlines)]
        lines += [f"  {line}" for line in policies.as_lines(self.run.recording)]
        for each in self.findings.values():
            lines += ["", f"  {each.title}.", f"    {each.evidence}", f"    Next: {each.next_step}"]
        if not self.findings:
            lines.append(f"  {page.NO_FINDINGS}")
        if self.caveat:
            lines += ["", f"  {self.caveat}"]
        if self.replay:
            lines += ["", f"  {_replay_in_words(self.replay)}"]
        # A recording's strings must not steer the terminal.
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)

    def headlines(self) -> dict[str, str]:
        labels = figures.LABELS
        return {labels[key].name: labels[key].show(self.run.figures[key]) for key in _HEADLINES}


def write_report(path: Path, reports: Sequence[Report]) -> None:
    """Two reports are compared."""
    prefixes = ["A: ", "B: "] if len(reports) > 1 else [""]
    named = dict(zip(prefixes, reports, strict=True))
    title = " against ".join(prefix + report.name for prefix, report in named.items())
    subtitle = " | ".join(prefix + _origin(report) for prefix, report in named.items())
    page.write_page(path, title, subtitle, list(_blocks(named)))


def _blocks(reports: dict[str, Report]) -> Iterator[page.Block]:
    runs = {prefix: report.run for prefix, report in reports.items()}
    for prefix, report in reports.items():
        yield page.Findings(f"{prefix}Findings", list(report.findings.values()), report.caveat)
        yield page.Tiles(report.headlines())
    if len(runs) > 1:
        yield _differences(*(run.recording for run in runs.values()))
    yield from plots.motion_plots(runs)
    for prefix, report in reports.items():
        if report.replay:
            note = _replay_in_words(report.replay)
            yield plots.replay_plot(prefix, report.run, report.replay, note)
    yield from plots.loop_plots(runs)
    header = ["", *(prefix + report.name for prefix, report in reports.items())]
    for title, labels, note in _TABLES:
        rows = [_row(key, list(runs.values())) for key in labels]
        yield page.Table(title, header + ["B − A"] * (len(runs) > 1), rows, note)
    for prefix, run in runs.items():
        yield from _background(prefix, run)


def _differences(*recordings: Recording) -> page.Table:
    first, second = map(_settings, recordings)
    rows = [
        [key, str(first.get(key, "–")), str(second.get(key, "–"))]
        for key in first | second
        if first.get(key) != second.get(key)
    ]
    note = "" if rows else "Nothing: the policy, its contract and the rig file are the same."
    return page.Table("What differs", ["", "A", "B"] if rows else [], rows, note)


def _settings(recording: Recording) -> dict[str, object]:
    info = recording.info
    return {
        "policy": f"{Path(info.policy_path).name} ({info.policy_sha256[:8]})",
        "mock hardware": info.use_mock_hardware,
        **_flattened("parameters", recording.parameters[-1].values if recording.parameters else {}),
        **_flattened("contract", recording.contract.model_dump(mode="json")),
        **_flattened("rig", recording.rig.model_dump(mode="json")),
    }


def _flattened(name: str, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        return {} if value is None else {name: value}
    return {k: v for key in value for k, v in _flattened(f"{name}.{key}", value[key]).items()}


def _row(key: str, runs: Sequence[Analysis]) -> list[str]:
    label, values = figures.LABELS[key], [run.figures[key] for run in runs]
    if len(values) > 1:
        first, second = values
        values.append(None if first is None or second is None else second - first)
    return [label.name, *map(label.show, values)]


def _background(prefix: str, run: Analysis) -> Iterator[page.Block]:
    recording = run.recording
    info, start_s = recording.info, recording.ticks["time_s"][0]
    labels = {state.value: state.label for state in State}
    changes = [
        [
            f"{round(change.time_s - start_s, 3) + 0.0:.3f}",
            labels.get(change.state, "unknown"),
            change.code,
            change.cause,
        ]
        for change in recording.states[-_MAX_ROWS:]
    ]
    note = f"The last {_MAX_ROWS}." if len(recording.states) > _MAX_ROWS else ""
    yield page.Table(
        f"{prefix}State changes", ["Time (s)", "State", "Code", "Cause"], changes, note
    )
    if recording.warnings:
        rows = [[f"{time_s:.0f}", text] for text, time_s in recording.warnings.items()]
        yield page.Table(f"{prefix}Warnings from the nodes", ["First at (s)", "Warning"], rows)
    facts = {
        "Recording": str(recording.path),
        "Rig": recording.rig.name,
        "Notes": recording.rig.notes,
        "Policy": info.policy_path,
        "Policy's SHA-256": info.policy_sha256,
    }
    yield page.Table(f"{prefix}What ran", [], [fact for fact in facts.items() if fact[1]])
    if info.rig_yaml:
        yield page.Listing(f"{prefix}Rig file", info.rig_yaml)
    yield from policies.as_blocks(prefix, recording)


def _origin(report: Report) -> str:
    recording = report.run.recording
    started = datetime.fromtimestamp(recording.started_ns / 1e9, timezone.utc).astimezone()
    is_mock = recording.info.use_mock_hardware
    rig = f"mock hardware as {recording.rig.description}" if is_mock else recording.rig.name
    policy = " and ".join(dict.fromkeys(map(policies.name_of, recording.by_policy())))
    return f"{rig}, {policy}, {started:%Y-%m-%d %H:%M:%S %Z}"


def _replay_in_words(result: Replay) -> str:
    if result.max_difference is None:
        return "There is no balancing to replay."
    which = "the policy that ran" if result.same_policy else "not the policy that ran"
    return (
        f"{result.policy_name} is {which}. Over {result.compared_ticks:,} ticks its actions differ "
        f"from the recorded ones by {result.rms_difference:.2g} RMS, and by at most "
        f"{result.max_difference:.2g}."
        + " It starts in mid-episode, so any state that it had by then is unknown."
        * result.state_unknown
    )
