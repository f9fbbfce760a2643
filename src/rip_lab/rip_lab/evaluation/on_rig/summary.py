"""Trials on the rig in words, as one object for scripts, and as a page."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rip_common.rig import Rig
from rip_lab.evaluation.labels import label_of, legend_name
from rip_lab.evaluation.on_rig import results
from rip_lab.evaluation.on_rig.journal import Journal
from rip_lab.evaluation.on_rig.records import (
    CHALLENGE_S,
    EVERYDAY_S,
    RESPONSE_STEP_S,
    STEADY_S,
    Outcome,
)
from rip_lab.evaluation.on_rig.results import MEASURES, Measure, TrialFigure, figure_of
from rip_lab.evaluation.on_rig.schedule import Schedule
from rip_lab.evaluation.statistics import CONFIDENCE
from rip_lab.page import Block, Finding, Findings, Plot, Series, Table, Verdict, write_page

_AGREEMENT = 0.1
_LONG_GAP_S = 0.03
_SOURCES = ("measured", f"{CONFIDENCE:.0%} interval", "predicted")
_TEXT_ROW = "  {:<16}{:<21}{:<16}{}"


class TrialSummary:
    """`predicted` has each policy's outcomes of the same trials on the rig's model."""

    def __init__(self, rig: Rig, journal: Journal, predicted: Sequence[Sequence[Outcome]]) -> None:
        self._rig, self._journal, self._schedule = rig, journal, Schedule(rig)
        self._places = range(len(journal.policies))
        self._outcomes = {
            "measured": [journal.outcomes_of(place) for place in self._places],
            "predicted": [list(each) for each in predicted],
        }
        self._figures = {
            (source, place, measure): figure_of(measure, outcomes[place], self._schedule)
            for source, outcomes in self._outcomes.items()
            for place in self._places
            for measure in MEASURES
        }
        self._swings_up = [bool(each.contract["swings_up"]) for each in journal.policies]
        measured = self._outcomes["measured"]
        self._contrasts = results.contrasts(measured, self._swings_up, self._schedule)

    def as_text(self) -> str:
        lines = [f"{self._subtitle()}.", ""]
        for place in self._places:
            lines += [self._name(place), _TEXT_ROW.format("", *_SOURCES)]
            lines += (_TEXT_ROW.format(m.title, *self._in_words(place, m)) for m in MEASURES)
            lines.append("")
        verdict = self._verdict()
        lines += [f"{verdict.text}. {verdict.detail}"] * (len(self._places) > 1)
        lines += (f"{each.title}. {each.evidence} {each.next_step}" for each in self._findings())
        return "\n".join(lines).rstrip()

    def as_object(self) -> dict[str, Any]:
        def figures(source: str, place: int) -> dict[str, Any]:
            return {each.key: asdict(self._figures[source, place, each]) for each in MEASURES}

        return {
            "rig": self._rig.description,
            "confidence": CONFIDENCE,
            "trials": len(self._journal.trials),
            "policies": [
                {"label": label_of(place), **identity.model_dump()}
                | {source: figures(source, place) for source in self._outcomes}
                for place, identity in enumerate(self._journal.policies)
            ],
            "differences": [
                asdict(each)
                | {"better": label_of(each.better), "worse": label_of(each.worse)}
                | {"supported": each.is_supported}
                for each in self._contrasts
            ],
            "advice": [asdict(each) for each in self._findings()],
        }

    def write_page(self, path: Path) -> None:
        rows: list[Sequence[str]] = []
        for place in self._places:
            columns = (self._in_words(place, measure) for measure in MEASURES)
            rows += zip((self._legend(place), "", ""), _SOURCES, *columns, strict=True)
        header = ["", "", *(measure.title for measure in MEASURES)]
        title = "Measured beside predicted"
        blocks: list[Block] = [self._verdict(), Table(title, header, rows, self._method())]
        if findings := list(self._findings()):
            blocks.append(Findings("What to do", findings))
        blocks += [self._search_plot(measure) for measure in MEASURES if measure.margin]
        blocks += [self._response_plot(), self._drift_plot()]
        files = [[self._name(n), each.sha256[:12]] for n, each in enumerate(self._journal.policies)]
        note = f"Each trial is a row of {self._journal.csv_path}, and is recorded in "
        blocks.append(
            Table("Files", ["Policy", "SHA-256"], files, f"{note}{self._journal.folder}.")
        )
        write_page(path, "Trials", self._subtitle(), blocks)

    def _subtitle(self) -> str:
        count = len(self._journal.trials)
        return f"{count} trial{'s' * (count > 1)} on the rig; predicted on {self._rig.description}"

    def _name(self, place: int) -> str:
        return f"{label_of(place)}: {self._journal.policies[place].name}"

    def _legend(self, place: int) -> str:
        return legend_name(label_of(place), self._journal.policies[place].name)

    def _in_words(self, place: int, measure: Measure) -> tuple[str, str, str]:
        """By `_SOURCES`."""
        measured, predicted = (self._figures[source, place, measure] for source in self._outcomes)
        is_shared = measure is results.SWING_UP and not self._swings_up[place]
        return (
            measured.in_words(measure) + " (rip's own)" * is_shared,
            measured.interval_in_words(measure),
            predicted.in_words(measure),
        )

    def _method(self) -> str:
        return (
            f"Success is getting up, and staying up for {EVERYDAY_S:g} s when tipped by "
            f"{math.degrees(self._schedule.everyday_tilt_rad):.1f}°. Effort is the arm's RMS speed "
            f"in that time, and steady tilt the RMS of its last {STEADY_S:g} s. A margin is where "
            f"half of the tests pass: {CHALLENGE_S['recovery']:g} s up after a larger tilt, or "
            f"{CHALLENGE_S['delay']:g} s up with delayed commands."
        )

    def _verdict(self) -> Verdict:
        if len(self._places) == 1:
            outcomes = self._outcomes["measured"][0]
            successes = sum(each.success for each in outcomes)
            text = f"It got up and stayed up in {successes} of {len(outcomes)} trials"
            return Verdict(text, tone="good" if successes == len(outcomes) else "bad")
        sentences, undecided = [], []
        for measure in MEASURES:
            compared = [each for each in self._contrasts if each.measure == measure.key]
            wins = [
                f"{label_of(each.better)} beats {label_of(each.worse)} (p = {each.p_value:.1g})"
                for each in compared
                if each.is_supported
            ]
            if wins:
                sentences.append(f"{measure.title}: {', '.join(wins)}.")
            elif compared:
                undecided.append(measure.title.lower())
        supported = sum(each.is_supported for each in self._contrasts)
        if undecided:
            sentences.append(f"They cannot tell the policies apart in {', '.join(undecided)}.")
            sentences.append("The same command with a larger --trials adds to them.")
        if 0 < supported < len(self._contrasts) and len(self._places) > 2:
            sentences.append("A pair that is not named may differ by chance.")
        count = f"{supported or 'no'} difference{'s' * (supported > 1)}"
        tone = "good" if supported else "neutral"
        return Verdict(f"These trials support {count}", " ".join(sentences), tone)  # type: ignore[arg-type]

    def _findings(self) -> Iterator[Finding]:
        misses = [
            f"{label_of(place)}'s {measure.title.lower()}"
            for place in self._places
            for measure in (results.RECOVERY, results.DELAY)
            if _disagree(*(self._figures[source, place, measure] for source in self._outcomes))
        ]
        if misses:
            again = " again, and see what differs" * bool(self._rig.identified)
            yield Finding(
                "The model does not predict this rig",
                f"It is more than {_AGREEMENT:.0%} off, and outside the interval, for "
                f"{', '.join(misses)}.",
                f"Measure the rig with rip identify{again}.",
            )
        gaps_s = [each.outcome.longest_gap_s for each in self._journal.trials]
        if count := sum(gap_s > _LONG_GAP_S for gap_s in gaps_s):
            yield Finding(
                "The pole's readings had gaps",
                f"{count} of {len(gaps_s)} trials had one of over {_LONG_GAP_S * 1000:g} ms, and "
                f"the longest was {max(gaps_s) * 1000:.0f} ms. That may have lowered the margins.",
                "Close other programs, and run rip doctor.",
            )

    def _search_plot(self, measure: Measure) -> Plot:
        curves, scale = [], measure.per_si_unit
        for place in self._places:
            name, outcomes = self._legend(place), self._outcomes["measured"][place]
            tests = [each.challenge for each in outcomes if each.challenge.margin == measure.margin]
            numbers, levels = np.arange(1, len(tests) + 1), [scale * each.level for each in tests]
            aside = 0.3 * ((place + 0.5) / len(self._places) - 0.5)  # they start at one level
            curves.append(Series(name, numbers + aside, levels, "dots"))
            if tests and (predicted := self._figures["predicted", place, measure].value):
                ends, level = [0.5, len(tests) + 0.5], [scale * predicted] * 2
                label = f"{label_of(place)}, predicted"
                curves.append(Series(label, ends, level, "dashed", group=name))
        caption = "A pass raises the next test, and a fall lowers it. Good: they end on the line."
        y_label = f"{'tilt' if measure is results.RECOVERY else 'delay'} ({measure.unit.strip()})"
        return Plot(measure.title, "test", y_label, curves, wide=False, caption=caption)

    def _response_plot(self) -> Plot:
        curves = []
        for place in self._places:
            name = self._legend(place)
            for source, outcomes in self._outcomes.items():
                if responses := [
                    each.response_rad for each in outcomes[place] if each.response_rad
                ]:
                    tilt_deg = np.degrees(np.mean(responses, axis=0))
                    times_s = RESPONSE_STEP_S * np.arange(len(tilt_deg))
                    curves.append(
                        Series(name, times_s, tilt_deg)
                        if source == "measured"
                        else Series(
                            f"{label_of(place)}, predicted", times_s, tilt_deg, "dashed", group=name
                        )
                    )
        caption = "The mean of the trials that stayed up. Good: each line on its dashed one."
        title = "After the everyday disturbance"
        return Plot(title, "time (s)", "tilt (°)", curves, wide=False, caption=caption)

    def _drift_plot(self) -> Plot:
        curves = []
        for place in self._places:
            efforts = {
                number: each.outcome.effort_rad_s
                for number, each in enumerate(self._journal.trials, 1)
                if each.policy == place and each.outcome.effort_rad_s is not None
            }
            curves.append(Series(self._legend(place), [*efforts], [*efforts.values()], "dots"))
        heat_c = [c for each in self._journal.trials if (c := each.outcome.temperature_c)]
        note = (
            f"The servo began at {heat_c[0]:.0f} °C, and reached {max(heat_c):.0f}"
            if heat_c
            else ""
        )
        caption = "Good: level. A slope is the rig changing, which the turns share among policies."
        labels = "Effort, trial by trial", "trial", "effort (rad/s)"
        return Plot(*labels, curves, note, wide=False, caption=caption)


def _disagree(measured: TrialFigure, predicted: TrialFigure) -> bool:
    if predicted.value is None or not measured.trials:
        return False
    low, high = measured.low or 0.0, measured.high or math.inf
    nearest = measured.value or min(max(predicted.value, low), high)
    is_far = abs(predicted.value - nearest) > _AGREEMENT * nearest
    return is_far and not low <= predicted.value <= high
