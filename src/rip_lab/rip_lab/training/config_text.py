"""A training config written out: as a commented file, and whole for a policy's metadata."""

import json
from typing import Any

from rip_common.rig import Rig
from rip_common.settings import Settings, group_of
from rip_lab.training.config import DEFAULT_ITERATIONS, TrainingConfig
from rip_lab.twin.randomisation import RANGE_DESCRIPTIONS

_HEADING = """\
# For rip train --config. Whatever is left out has its default.
# A line that is commented out shows a value that follows the rig, or another setting.
"""
# Any change of method or contract would make stale values of these.
_DERIVED = ("iterations", "expert", "contract", "ranges")
_NOT_SETTABLE = {"version", "swings_up", "hand", "trained_delay_s"}
_COMMENT_COLUMN = 44


def as_values(config: TrainingConfig, rig: Rig) -> dict[str, Any]:
    """Every value in force. Read as a config, it gives the same policy for the same rig."""
    unused = {"cost", "reward", "expert"} - set(config.objectives)
    values = config.model_dump(mode="json", exclude=unused | {"ranges"})
    values["iterations"] = config.iterations or DEFAULT_ITERATIONS[config.method]
    if "expert" in values:
        rates = config.expert.rates(holds_arm=config.holds_arm)
        values["expert"] = dict(zip(values["expert"], rates, strict=True))
    values["contract"] = config.contract.model_dump(mode="json", exclude=_NOT_SETTABLE)
    values["contract"]["holds_arm"] = config.holds_arm
    ranges = config.changed(randomisation_width=1).ranges_for(rig)
    return values | {"ranges": {key: getattr(ranges, key) for key in RANGE_DESCRIPTIONS}}


def as_text(config: TrainingConfig, rig: Rig) -> str:
    lines = []
    for key, value in as_values(config, rig).items():
        field = TrainingConfig.model_fields[key]
        if not group_of(field):
            is_live = key not in _DERIVED or getattr(config, key) is not None
            lines.append(_line(key, value, field.description, is_live=is_live))
            continue
        lines.append(f"\n{key}:  # {field.description}")
        section: Settings = getattr(config, key)
        for name, each in value.items():
            is_live = key not in _DERIVED or name in section.model_fields_set
            text = type(section).model_fields[name].description
            lines.append(_line(name, each, text, is_live=is_live, indent="  "))
    return _HEADING + "\n".join(lines)


def _line(key: str, value: Any, text: str | None, *, is_live: bool, indent: str = "") -> str:
    shown = "" if value is None else json.dumps(value if is_live else _rounded(value))
    setting = f"{indent}{'' if is_live else '# '}{key}: {shown}"
    return f"{setting:<{_COMMENT_COLUMN - 2}}  # {text}"


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_rounded, value))
    return float(f"{value:.3g}") if isinstance(value, float) else value
