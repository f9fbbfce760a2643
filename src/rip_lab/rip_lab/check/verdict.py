"""What an assessment comes to, and the next step."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rip_lab.check.assessment import Assessment, Fix
from rip_lab.check.mismatches import OTHER_HANDEDNESS
from rip_lab.check.search.finder import found_overrides
from rip_lab.check.sketch import SketchedRig
from rip_lab.margins import RETRAINING_ADVICE
from rip_policy.metadata import as_overrides
from rip_policy.model import OnnxPolicy, is_trained_by_rip


def verdict(result: Assessment) -> str:
    outcome, shortfall = result.outcome, _shortfall_text(result)
    if result.reach.is_hopeless and outcome and not (outcome.balanced or outcome.problem):
        return f"It does not balance. {shortfall}"
    return "\n".join(filter(None, [_verdict_on_policy(result), shortfall, _rate_text(result)]))


def out_text(result: Assessment, path: Path, asked: Path) -> str:
    if result.fix:
        return (
            f"Wrote {path} with the contract CHANGED for {fix_name(result.fix)}. "
            "That file balances with no flags."
        )
    if result.found:
        return f"Wrote {path} with the contract that was FOUND. That file balances with no flags."
    if result.balances:
        return f"Wrote {path}: one file, with the contract and recorded pairs."
    spared = "" if path == asked else f", so {asked} is unchanged"
    return f"Wrote {path} with the contract as given. It does not balance either{spared}."


def fix_overrides(result: Assessment, fix: Fix) -> list[str]:
    """What to add to the user's own `--contract` flags. An unstated handedness is left out."""
    given = result.policy.contract
    hand = fix.contract.hand if given.hand or not fix.mismatch.names else None
    return as_overrides(fix.contract.model_copy(update={"hand": hand}), given)


def found_flags(result: Assessment) -> dict[str, Any] | None:
    policy = result.policy
    if not (result.found and isinstance(policy, OnnxPolicy)):
        return None
    alternatives = [found_overrides(each, policy) for each in result.found.alternatives]
    return {"contract": list(policy.overrides), "alternatives": alternatives}


def fix_name(fix: Fix) -> str:
    return str(fix.mismatch) or "a wrong handedness in its contract"


def _verdict_on_policy(result: Assessment) -> str:
    if found := found_flags(result):
        return _found_text(found)
    if result.passes:
        return f"It {'swings up and ' if result.from_hanging else ''}balances in simulation."
    if result.balances:
        return (
            "It balances in simulation, but does not swing up from hanging. "
            "With --contract swings_up=false, rip swings the pole up for it."
        )
    is_network = isinstance(result.policy, OnnxPolicy)
    if result.outcome is None:
        return (
            f"It is too slow for {result.contract.rate_hz:g} Hz on this computer. "
            f"Make {'the network' if is_network else 'control(s)'} faster, or lower the rate."
        )
    if result.outcome.problem:
        return f"It does not balance: {result.outcome.problem} Correct it."
    if fix := result.fix:
        flags = _as_flags(fix_overrides(result, fix))
        text = f"It does not balance as it is. It does if rip allows for {fix_name(fix)}: " + (
            f"see that this is how it was trained, then add {flags}, or store that with --out FILE."
            if is_network
            else f"correct the signs in control(s), or add {flags}."
        )
        if fix.mismatch.names == (OTHER_HANDEDNESS,) and not result.rig.calibrated:
            text += " On a rig that rip setup has measured, it is mirrored automatically."
        return text
    if result.outcome.non_finite:
        return "It does not balance: its output becomes non-finite. Export an earlier checkpoint."
    if is_trained_by_rip(result.policy):
        if result.policy.overrides:
            return (
                "It does not balance with your --contract flags, which replace what it was trained "
                "with. Check it without them. Taps count steps, so another rate needs other taps."
            )
        if isinstance(result.rig, SketchedRig) and not result.reach.shortfall:
            return (
                "The servo can keep up with this pole, but this policy does not balance it. "
                "Once the rig is built and set up, make one for it with rip train --rig FILE."
            )
        return f"It does not balance. {RETRAINING_ADVICE}"
    if not is_network:
        return (
            f"It does not balance. control(s) must return the arm's {result.contract.action} in SI "
            "units, with gains that suit the mechanics and the servo's lag above."
        )
    terms = ",".join(map(str, result.contract.terms))
    return (
        "It does not balance, and the file cannot tell why. The right number of inputs need not be "
        f"the right inputs: it was fed {terms}. See that it was trained on those, that "
        "the export includes its normaliser, that --contract states its rate, taps and scales, "
        "and that it was trained for this rig and a servo this slow."
    )


def _shortfall_text(result: Assessment) -> str:
    reach, name = result.reach, result.rig.motor.model
    if not reach.shortfall:
        return ""
    remedy = "a lighter pole" if reach.shortfall == "too weak" else "a longer arm or a longer pole"
    if result.rig.safety.max_speed_rad_s:
        remedy = f"a higher safety.max_speed_rad_s, or {remedy}"
    if reach.better_servos:
        remedy += f", or one of these servos: {', '.join(reach.better_servos)}"
    degree = "" if reach.is_hopeless else "nearly "
    return (
        f"The {name} is {degree}{reach.shortfall} for this pole: no policy will recover from more "
        f"than about {math.degrees(reach.tilt_rad):.1f}°. Try {remedy}."
    )


def _rate_text(result: Assessment) -> str:
    imu, rate_hz = result.rig.imu, result.contract.rate_hz
    if imu.is_quadrature or imu.has_users_driver or rate_hz <= imu.rate_hz:
        return ""
    return (
        f"rip run will refuse it while the IMU sends at {imu.rate_hz:g} Hz, which is slower than "
        "the policy. See imu.rate_hz in the rig file."
    )


def _found_text(found: dict[str, Any]) -> str:
    lines = ["It cannot run as it is given. It balances in simulation with:"]
    lines.append(f"  {_as_flags(found['contract'])}")
    if found["alternatives"]:
        lines.append("It also balances with these, so the file cannot tell which was trained:")
        lines += [f"  {_as_flags(each)}" for each in found["alternatives"]]
    lines.append(
        "This was found by trying, and other rates and sizes may balance as well. Compare it with "
        "the training code, then add the flags, or store the first set with --out FILE."
    )
    return "\n".join(lines)


def _as_flags(overrides: Sequence[str]) -> str:
    return " ".join(f"--contract {each}" for each in overrides)
