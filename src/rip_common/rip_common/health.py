"""How a part of the stack says that it is doing; nodes publish it on /diagnostics."""

from dataclasses import dataclass, field

from rip_common.faults import Fault

HOT_MARGIN_C = 10  # below the temperature at which a servo shuts down
LOW_BATTERY_PERCENT = 30  # where an EBIMU's own LED starts to blink


@dataclass
class Health:
    hardware_id: str
    fault: Fault | None = None
    warnings: list[str] = field(default_factory=list)
    values: dict[str, float] = field(default_factory=dict)
