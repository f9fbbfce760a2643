"""Runs every case for every policy on the MuJoCo plant, on all cores."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from pathlib import Path

from tqdm import tqdm

from rip_common.rig import Rig
from rip_lab.evaluation.cases import Case, Designer
from rip_lab.evaluation.statistics import Difference, Success
from rip_lab.trial import Trials
from rip_policy.contract import Contract
from rip_policy.hand import contract_for_rig
from rip_policy.model import load_policy

log = logging.getLogger(__name__)

_MAX_WORKERS = 8
_load_once = cache(load_policy)


@dataclass(frozen=True)
class Entrant:
    path: Path
    overrides: tuple[str, ...] = ()


@dataclass(frozen=True)
class Score:
    name: str
    mixes: dict[str, Success]
    sweeps: dict[str, list[Success]]  # by factor, then level
    grid: list[list[Success]]  # by delay, then start angle


@dataclass(frozen=True)
class Evaluation:
    rig: Rig
    designer: Designer
    scores: list[Score]
    difference: Difference | None  # over both mixes together


def evaluate(entrants: Sequence[Entrant], rig: Rig, episodes: int, seed: int) -> Evaluation:
    # A varied rig is of the reference hand, as every rig is after rip setup.
    contracts = [
        contract_for_rig(load_policy(each.path, each.overrides), "reference") for each in entrants
    ]
    designer = Designer(rig, seed)
    tilts, delays = (factor.levels for factor in designer.factors[:2])
    total = sum(count for count, _ in _groups(designer, episodes).values())
    log.info(f"Simulating {total:,} episodes{' for each policy' * (len(entrants) > 1)}...")

    scores, mixed = [], []
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    # Ctrl-C is the parent's to handle: leaving the block ends the workers.
    usual_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        signal.signal(signal.SIGINT, usual_handler)
        for entrant, contract in zip(entrants, contracts, strict=True):
            name = str(entrant.path)
            # Drawn as they are needed, and again from the same seed for each policy.
            groups = _groups(Designer(rig, seed), episodes)
            cases = (draw() for count, draw in groups.values() for _ in range(count))
            running = pool.imap(partial(_balances, entrant, contract), cases, chunksize=8)
            outcomes = iter(list(tqdm(running, name, total, leave=False, disable=None)))
            by_group = {key: list(islice(outcomes, count)) for key, (count, _) in groups.items()}
            success = {key: Success.of(group) for key, group in by_group.items()}
            mixed.append([outcome for mix in designer.mixes for outcome in by_group[mix]])
            sweeps = {
                factor.key: [success[factor.key, level] for level in factor.levels]
                for factor in designer.factors
            }
            grid = [[success[tilt, delay] for tilt in tilts] for delay in delays]
            scores.append(Score(name, {mix: success[mix] for mix in designer.mixes}, sweeps, grid))
    return Evaluation(rig, designer, scores, Difference.of(*mixed) if len(mixed) == 2 else None)


def _groups(designer: Designer, episodes: int) -> dict[object, tuple[int, Callable[[], Case]]]:
    """How many cases each figure gets, and what draws one.

    `episodes` is for each mix. A point of a sweep gets an eighth as many, a cell a thirtieth.
    """
    groups: dict[object, tuple[int, Callable[[], Case]]] = {
        mix: (episodes, partial(designer.from_mix, mix)) for mix in designer.mixes
    }
    for factor in designer.factors:
        for level in factor.levels:
            draw = partial(designer.case, **{factor.key: level})
            groups[factor.key, level] = max(episodes // 8, 1), draw
    for tilt, delay in product(*(factor.levels for factor in designer.factors[:2])):
        draw = partial(designer.case, tilt_rad=tilt, delay_s=delay)
        groups[tilt, delay] = max(episodes // 30, 1), draw
    return groups


def _balances(entrant: Entrant, contract: Contract, case: Case) -> bool:
    policy = _load_once(entrant.path, entrant.overrides)
    return Trials(policy, case.rig, contract).run(case.conditions).balanced
