"""The steps of `rip adapt`: trials that search the latent, and fresh ones that confirm it."""

import logging
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rip_cli.trials.experiment import load
from rip_cli.trials.protocol import TrialRunner
from rip_cli.trials.sitting import Sitting
from rip_common.errors import RipError
from rip_common.identified import Adapted
from rip_common.rig import Rig
from rip_control.loop import ControlLoop
from rip_lab.adaptation import FALL_LOSS, Conclusion, Offset, OffsetSearch, Scoring, judge
from rip_lab.evaluation.runner import PolicyUnderTest
from rip_policy.actor import PolicyActor
from rip_policy.latent import SEARCH_NAMES, SEARCH_SIZE
from rip_policy.latent_model import LatentModel
from rip_policy.ready import ReadyPolicy

log = logging.getLogger(__name__)

MOST_TRIALS, MOST_S = 10, 90.0
_SEARCH_TRIALS = 6  # more find little more, and the others confirm
_RESERVE_TRIALS = 0.6  # the time for letting the pole down, and for a trial that is slow


@dataclass(frozen=True)
class ScoredTrial:
    """An offset's loss in each catch."""

    offset: Offset
    losses: list[float]
    seconds: float

    @property
    def cost(self) -> float:
        return math.exp(np.mean(self.losses))

    @property
    def fell(self) -> bool:
        return max(self.losses) >= FALL_LOSS


@dataclass(frozen=True)
class Adaptation:
    """`before` and `after` pool the confirming trials. If there were none, both are the first."""

    conclusion: Conclusion
    adapted: Adapted  # the search's best, whether or not it was confirmed
    before: ScoredTrial
    after: ScoredTrial
    trials: list[ScoredTrial]
    seconds: float
    was_hurried: bool  # time ran out before the search had all its trials


def score(
    runner: TrialRunner, loop: ControlLoop, actor: PolicyActor, scoring: Scoring, *, whole: bool
) -> list[float]:
    """Unless it is to be `whole`, a trial ends at a fall, and its other catches count as falls."""
    runner.begin(loop, actor)
    catches = []
    for each in scoring.disturbances:
        catches.append(runner.catch(loop, actor, each.tilt_rad, each.seconds, each.delay_s))
        if not (catches[-1].stayed_up or whole):
            break
    runner.reset.stand(loop)
    losses = [scoring.loss(each.ticks) if each.stayed_up else FALL_LOSS for each in catches]
    return losses + [FALL_LOSS] * (len(scoring.disturbances) - len(losses))


def offset_in_words(offset: Offset) -> str:
    return ", ".join(f"{name} {x:+.2f}" for name, x in zip(SEARCH_NAMES, offset, strict=True))


class Adapter:
    """Make it before anything moves. The search starts from the rig file's offset, if any."""

    def __init__(self, path: Path, rig: Rig) -> None:
        self._tested, self._rig, self._scoring = PolicyUnderTest(path), rig, Scoring(rig)
        self._first = load(self._tested, rig)
        if not (model := LatentModel.of(self._first.policy)):
            raise RipError(
                f"{path} has no latent to adapt. Leave out --policy to adapt the shipped one; or "
                "measure the rig with rip identify, and make a policy for it with rip train."
            )
        self._model = model
        is_adapted = rig.adapted and model.applies(rig)
        self._start = rig.adapted.offset if rig.adapted and is_adapted else (0.0,) * SEARCH_SIZE

    def run(self, sitting: Sitting) -> Adaptation:
        """A slow rig, or one that drops the pole, gets fewer trials rather than more time."""
        sitting.connect([self._first])
        search, trials = OffsetSearch(self._start), list[ScoredTrial]()
        now_s = sitting.loop.host.now_s
        began_s = now_s()

        def run_trial(offset: Offset, *, confirms: bool) -> ScoredTrial:
            asked_s = now_s()
            ready = sitting.meanwhile(partial(self._at, offset))
            loading_s = now_s() - asked_s

            def timed(loop: ControlLoop) -> ScoredTrial:
                start_s = now_s() - loading_s
                losses = score(sitting.runner, loop, ready.actor, self._scoring, whole=confirms)
                return ScoredTrial(offset, losses, now_s() - start_s)

            trials.append(trial := sitting.trial(ready, timed))
            result = "the pole fell" if trial.fell else f"cost {trial.cost:.3f}"
            purpose = ", to confirm" * confirms
            log.info(f"Trial {len(trials)}{purpose}: {offset_in_words(offset)}: {result}.")
            return trial

        while len(trials) < 2 or (len(trials) < _SEARCH_TRIALS and _has_room(trials, 3)):
            trial = run_trial(sitting.meanwhile(search.next_offset), confirms=False)
            search.add(trial.offset, trial.losses)
        best, searched = sitting.meanwhile(search.best_offset), len(trials)
        pair = [best, self._start]
        while best != self._start and (len(trials) == searched or _has_room(trials, 2)):
            for offset in pair:
                run_trial(offset, confirms=True)
            pair.reverse()  # so that a drift favours neither
        sitting.runner.reset.hang(sitting.loop)
        fresh = trials[searched:] or trials[:1]
        before, after = ([each for each in fresh if each.offset == x] for x in (self._start, best))
        conclusion = judge([each.losses for each in before], [each.losses for each in after])
        adapted, seconds = self._model.adapted(self._rig, best), now_s() - began_s
        was_hurried = searched < _SEARCH_TRIALS
        return Adaptation(
            conclusion, adapted, _pooled(before), _pooled(after), trials, seconds, was_hurried
        )

    def _at(self, offset: Offset) -> ReadyPolicy:
        adapted = self._model.adapted(self._rig, offset)
        return load(self._tested, self._rig.model_copy(update={"adapted": adapted}))


def _has_room(trials: list[ScoredTrial], more: int) -> bool:
    """The first trial, which includes the swing-up, is no guide to the length of the others."""
    seconds = [each.seconds for each in trials]
    needed_s = (more + _RESERVE_TRIALS) * float(np.mean(seconds[1:]))
    return len(trials) + more <= MOST_TRIALS and sum(seconds) + needed_s < MOST_S


def _pooled(trials: list[ScoredTrial]) -> ScoredTrial:
    losses = [loss for each in trials for loss in each.losses]
    return ScoredTrial(trials[0].offset, losses, sum(each.seconds for each in trials))
