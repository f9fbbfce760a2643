"""What an ONNX file's metadata says about a policy: its contract and its recorded pairs."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from rip_common.errors import RipError
from rip_common.settings import Settings, validate
from rip_policy import leapp, mjlab
from rip_policy.contract import SCALE_KEYS, Contract, weight_at

CONTRACT_KEY = "rip.contract"
PAIRS_KEY = "rip.pairs"
TRAINING_KEY = "rip.training"  # only in what rip train wrote

_TAP_KEYS = ("taps", "action_taps")
_Stored = TypeVar("_Stored", bound=Settings)


class Pair(Settings):
    """An observation, and the action that the policy gave for it when it was written."""

    observation: tuple[float, ...]
    action: float


class RecordedPairs(Settings):
    version: Literal[1] = 1
    pairs: tuple[Pair, ...] = Field(default=(), max_length=1000)  # in order, from a clear state


@dataclass(frozen=True)
class Statement:
    """What a file says about its contract. One that says nothing follows the published recipe."""

    contract: Contract = field(default_factory=Contract)
    author: str = ""  # the program whose metadata it is
    keys: frozenset[str] = frozenset()  # those that another program states
    unclear: str = ""  # why its observation could not be followed


def read_statement(metadata: Mapping[str, str], path: Path, overrides: Sequence[str]) -> Statement:
    if CONTRACT_KEY in metadata:
        return Statement(read_stored(Contract, metadata, CONTRACT_KEY, path), "rip")
    if leapp.VALUES_KEY in metadata:
        contract = read_stored(Contract, metadata, leapp.VALUES_KEY, path)
        keys = frozenset(json.loads(metadata[leapp.VALUES_KEY]))
        return Statement(contract.model_copy(update={"hand": None}), "LEAPP", keys)
    if mjlab.NAMES_KEY not in metadata:
        return Statement()
    values, unclear = mjlab.action_values(metadata), ""
    if "action" in override_keys(overrides):
        values = {}
    elif values.get("action") == "position":
        raise RipError(
            f"{path} commands a position, by mjlab's metadata, and rip takes a velocity, an "
            "acceleration or a torque. Train with one of those, or state it: --contract action=..."
        )
    try:
        values |= mjlab.observation_values(metadata)
    except ValueError as error:
        unclear = f"The metadata from mjlab is no help ({str(error)[:100]})"
    contract = validate(Contract, {**values, "hand": None}, f"{path}, mjlab's metadata")
    return Statement(contract, "mjlab", frozenset(values), unclear)


def override_keys(overrides: Sequence[str]) -> set[str]:
    return {key for key, _ in map(_parse_override, overrides)}


def read_pairs(metadata: Mapping[str, str], path: Path) -> tuple[Pair, ...]:
    return read_stored(RecordedPairs, metadata, PAIRS_KEY, path).pairs


def with_overrides(contract: Contract, overrides: Sequence[str]) -> Contract:
    """Each override is "key=value". Action taps that equalled the taps go on following them."""
    changes = dict(map(_parse_override, overrides))
    if "taps" in changes and "observation" not in changes and contract.action_taps == contract.taps:
        changes.setdefault("action_taps", changes["taps"])
    changed = validate(Contract, contract.model_dump(exclude_unset=True) | changes, "--contract")
    if contract.arm_rate_filter and "arm_rate_filter" not in changes:  # it keeps its time constant
        weight = weight_at(contract.arm_rate_filter, contract.rate_hz, changed.rate_hz)
        return changed.model_copy(update={"arm_rate_filter": weight})
    return changed


def as_overrides(contract: Contract, base: Contract) -> list[str]:
    """The overrides that turn `base` into `contract`."""
    values = contract.model_dump(exclude={"version"})
    keys: list[str] = []

    def flags() -> list[str]:
        return [f"{key}={_as_text(values[key])}" for key in keys]

    # One at a time, since a stated observation, rate or taps brings other values with it.
    while True:
        reached = with_overrides(base, flags()).model_dump()
        key = next((key for key in values if reached[key] != values[key]), None)
        if key is None or key in keys:
            return flags()
        keys.append(key)
        if key == "action":
            keys.append(SCALE_KEYS[contract.action])


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower()


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise RipError(f"--contract {text!r} has no value. Write KEY=VALUE, such as rate_hz=250.")
    if key in _TAP_KEYS:
        return key, re.findall(r"[^\s,()\[\]]+", value)
    if value.lower() == "none":
        return key, None
    return key, int(value) if value in ("1", "+1", "-1") else value


def read_stored(
    schema: type[_Stored], metadata: Mapping[str, str], key: str, path: Path
) -> _Stored:
    try:
        values = json.loads(metadata.get(key, "{}"))
    except (ValueError, RecursionError) as error:
        raise RipError(
            f"{path}: the metadata '{key}' is not valid JSON. "
            "Write the file again from the original export, with rip check --out."
        ) from error
    version = values.get("version") if isinstance(values, dict) else None
    if isinstance(version, int) and version > schema.model_fields["version"].default:
        raise RipError(
            f"{path}: the metadata '{key}' is of version {version}, newer than this rip reads. "
            "Update rip."
        )
    return validate(schema, values, f"{path}, metadata '{key}'")
