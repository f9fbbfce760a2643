"""What an evaluation comes to, and what to do about it."""

from rip_lab.evaluation.runner import Evaluation, Score
from rip_lab.evaluation.statistics import Differences, SwingUps
from rip_lab.margins import RETRAINING_ADVICE
from rip_lab.page import Finding, Verdict

_DEPENDABLE_RATE = 0.9  # of everyday episodes
_CHECK_ADVICE = (
    "rip check, with the same rig and contract, looks for a wrong sign or input. If it balances "
    "there, its margins are too small for this rig, and the page shows which."
)


def name_of(evaluation: Evaluation, score: Score) -> str:
    return f"{score.label}: {score.name}" if len(evaluation.scores) > 1 else score.name


def keeping_up(evaluation: Evaluation) -> Verdict:
    if not evaluation.differences:
        (score,) = evaluation.scores
        rates = (f"{100 * each.rate:.0f} % of {mix} episodes" for mix, each in score.mixes.items())
        text = f"It keeps the pole up in {' and '.join(rates)}"
        if _is_undependable(score):
            return Verdict(text, "A good policy wins nearly every everyday episode.", "bad")
        return Verdict(text, "No policy can win every hard episode.")
    any_swings_up = any(score.from_hanging for score in evaluation.scores)
    skill = " at keeping the pole up" * any_swings_up
    return _comparison(evaluation, evaluation.differences, skill, "kept the pole up")


def getting_up(evaluation: Evaluation) -> Verdict | None:
    """None if no policy swings up."""
    if differences := evaluation.swing_up_differences:
        return _comparison(evaluation, differences, " at getting the pole up", "got it up")
    for score in evaluation.scores:
        if swing_ups := score.from_hanging:
            subject = score.label if evaluation.differences else "It"
            detail = f"It takes {time_in_words(swing_ups)}. " * bool(swing_ups.times_s)
            if evaluation.differences:
                detail += "No other swings up, so this does not rank them."
            success = swing_ups.success
            return Verdict(
                f"{subject} gets the pole up in {success.balanced} of {success.episodes} starts "
                "from hanging",
                detail.strip(),
                "neutral" if success.balanced else "bad",
            )
    return None


def time_in_words(swing_ups: SwingUps) -> str:
    if swing_ups.median_s is None:
        return "never got up"
    return f"{swing_ups.median_s:.1f} s (median), at most {swing_ups.longest_s:.1f} s"


def advice(evaluation: Evaluation) -> list[Finding]:
    """For each policy that drops the pole in everyday episodes."""
    findings = []
    for score in filter(_is_undependable, evaluation.scores):
        everyday = score.mixes["everyday"]
        evidence = f"It lost {everyday.episodes - everyday.balanced} of {everyday.episodes}."
        step = RETRAINING_ADVICE if score.is_rips_own else _CHECK_ADVICE
        title = f"{name_of(evaluation, score)} drops the pole in everyday episodes"
        findings.append(Finding(title, evidence, step))
    return findings


def _is_undependable(score: Score) -> bool:
    return score.mixes["everyday"].rate < _DEPENDABLE_RATE


def _comparison(evaluation: Evaluation, differences: Differences, skill: str, did: str) -> Verdict:
    wins = [
        pair if each.only_first > each.only_second else pair[::-1]
        for pair, each in differences.items()
        if each.real
    ]
    if len(differences) == 1:
        (((first, second), each),) = differences.items()
        evidence = (
            f"Only {first} {did} in {each.only_first} episodes, and only {second} in "
            f"{each.only_second} (p = {each.p_value:.2g})."
        )
    else:
        evidence = "".join(f"{better} beats {worse}. " for better, worse in wins)
        if undecided := [" and ".join(pair) for pair, each in differences.items() if not each.real]:
            evidence += f"These episodes cannot separate {', or '.join(undecided)}."
    if not wins:
        return Verdict(f"No difference{skill} that chance does not explain", evidence)
    rivals = len({label for pair in differences for label in pair}) - 1
    for score in evaluation.scores:
        if sum(better == score.label for better, _ in wins) == rivals:
            rank = "better" if rivals == 1 else "best"
            return Verdict(
                f"{name_of(evaluation, score)} is {rank}{skill}", evidence.strip(), "good"
            )
    return Verdict(f"No policy is clearly best{skill}", evidence.strip())
