"""Records runs with known causes on random rigs, and scores what `rip report` finds in them."""

import argparse
import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench.diagnosis.cases import CASES, StudyCase
from bench.tables import print_table
from rip_lab.report.document import Report

_FIRST_UNSEEN_SEED = 3000  # the thresholds were chosen on those below


class StudyScore(NamedTuple):
    right: bool
    false_finding: bool
    said_it_cannot_tell: bool


def score(case: StudyCase, seed: int) -> StudyScore:
    with tempfile.TemporaryDirectory() as directory:
        report = Report.of(case.run(seed).save(Path(directory)))
    kinds = list(report.findings)
    right, false_finding = case.is_right(kinds), bool(case.false_findings(kinds))
    if false_finding or not right:
        print(f"{case.name}, seed {seed}: {', '.join(kinds) or 'nothing'}. {report.caveat}")
    return StudyScore(right, false_finding, not right and not false_finding and bool(report.caveat))


def row(name: str, kind: str, scores: list[StudyScore]) -> list[str]:
    return [name, kind, str(len(scores)), *(str(sum(each)) for each in zip(*scores, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each case")
    parser.add_argument("--first-seed", type=int, default=_FIRST_UNSEEN_SEED)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    scores = {case: [score(case, seed) for seed in seeds] for case in CASES}
    rows = [row(case.name, case.kind or "none", each) for case, each in scores.items()]
    rows.append(row("all", "", [each for of_case in scores.values() for each in of_case]))
    header = ["Case", "Right finding", "Runs", "First is right", "Has a false finding"]
    print_table([*header, "Missed, and says what it cannot tell"], rows)


if __name__ == "__main__":
    main()
