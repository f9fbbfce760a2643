"""An evaluation's success rates as a CSV file."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from rip_common.errors import RipError
from rip_common.files import read_bytes, write_atomically
from rip_lab.evaluation.runner import Evaluation, Score
from rip_lab.evaluation.scenarios import Factor
from rip_lab.evaluation.statistics import Success

_HEADER = "label,policy,condition,level,unit,successes,episodes,rate,low,high\n"
_PLAIN_UNITS = {"°": "deg", "×": ""}  # a spreadsheet may not read UTF-8
_LIMIT_BYTES = 50_000_000


def require_replaceable(path: Path) -> None:
    """One forgotten --on-rig must not cost a table of trials."""
    if path.exists() and not read_bytes(path, "a table", _LIMIT_BYTES).startswith(_HEADER.encode()):
        raise RipError(
            f"{path} is not a table of simulated rates, and would be overwritten. "
            "For trials on the rig add --on-rig, or else name another file with --csv."
        )


def write_csv(evaluation: Evaluation, path: Path) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    for score in evaluation.scores:
        for *condition, each in _rates(score, evaluation.sampler.factors):
            shares = (f"{share:.4g}" for share in (each.rate, each.low, each.high))
            table.writerow(
                [score.label, score.name, *condition, each.balanced, each.episodes, *shares]
            )
    write_atomically(path, (_HEADER + text.getvalue()).encode())


def _rates(score: Score, factors: list[Factor]) -> Iterator[tuple[str, str, str, Success]]:
    """The condition, its level and unit if it is swept, and the success under it."""
    for mix, success in score.mixes.items():
        yield mix, "", "", success
    if score.from_hanging:
        yield "from hanging", "", "", score.from_hanging.success
    for factor in factors:
        unit = _PLAIN_UNITS.get(factor.unit, factor.unit)
        for level, success in zip(
            factor.shown_levels, score.sweeps[factor.key] or [], strict=False
        ):
            yield factor.title.lower(), f"{level:.4g}", unit, success
