"""The model card's tables: margins on the MuJoCo plant as the rig and the servo's gains change."""

import argparse
import math
from pathlib import Path

from bench.tables import print_table
from rip_common.rig import Rig, ServoConfig
from rip_lab.evaluation.scenarios import varied
from rip_lab.margins import Margins
from rip_lab.trial import Trials
from rip_policy.handedness import contract_for_rig
from rip_policy.model import load_policy

_REFERENCE = Rig()


_COLUMNS = ("Recovery angle", "Delay margin", "Drift under biases", "Arm off target")
_GAINS = ((100, 1920), (100, 3840), (200, 1920), (200, 3840), (400, 3840), (200, 7680))
TABLES = {
    "reference": {"Reference rig": _REFERENCE},
    "rigs": {
        "Servo lag 10 ms": varied(_REFERENCE, servo_lag_s=0.01),
        "Servo lag 80 ms": varied(_REFERENCE, servo_lag_s=0.08),
        "Servo gain ×0.7": varied(_REFERENCE, servo_gain=0.7),
        "Servo gain ×1.5": varied(_REFERENCE, servo_gain=1.5),
        "Gear friction ×4, backlash ×2": varied(
            _REFERENCE, servo_friction_nm=0.152, servo_backlash_rad=math.radians(0.5)
        ),
        "XM430-W350": Rig(motor=ServoConfig(model="XM430-W350")),
        "IMU 20 ms late": varied(_REFERENCE, imu_delay_s=0.02),
    },
    "gains": {
        f"P {p_gain}, I {i_gain}": Rig(
            motor=ServoConfig(velocity_p_gain=p_gain, velocity_i_gain=i_gain)
        )
        for p_gain, i_gain in _GAINS
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", type=Path, nargs="+", metavar="POLICY")
    parser.add_argument("--tables", choices=TABLES, nargs="+", default=list(TABLES))
    arguments = parser.parse_args()
    for path in arguments.policies:
        rows = []
        for table in arguments.tables:
            for label, rig in TABLES[table].items():
                # It is told of the servo's model and gains, and not of what was varied.
                policy = load_policy(path, rig=Rig(motor=rig.motor))
                contract = contract_for_rig(policy, "reference")
                margins = Margins.measure(Trials(policy, rig, contract))
                words = margins.in_words()
                rows.append([label, *(words.get(column, "") for column in _COLUMNS)])
        print_table([str(path), *_COLUMNS], rows)


if __name__ == "__main__":
    main()
