"""The rig as a Furuta pendulum: the numbers that its equations of motion need."""

import math
from dataclasses import dataclass
from typing import Literal

GRAVITY_M_S2 = 9.81

# On the reference hand a positive arm speed moves the hinge toward a positive tilt.
Hand = Literal["reference", "mirrored"]


@dataclass(frozen=True)
class Mechanics:
    """Without the servo, whose armature and friction belong to its own model."""

    arm_length_m: float  # from the servo's axis to the plane in which the pole swings
    arm_inertia_kg_m2: float  # about the servo's axis, without the pole
    arm_mass_kg: float
    arm_com_m: float  # from the servo's axis
    pole_length_m: float  # only for drawing
    pole_mass_kg: float
    pole_com_m: float  # from the hinge
    pole_inertia_kg_m2: float  # about the hinge
    pole_damping_nm_s_rad: float
    pole_friction_nm: float
    hand: Hand

    @property
    def natural_frequency_rad_s(self) -> float:
        """Of small swings about hanging, with the arm held."""
        weight_nm = self.pole_mass_kg * GRAVITY_M_S2 * self.pole_com_m
        return math.sqrt(weight_nm / self.pole_inertia_kg_m2)

    @property
    def coupling(self) -> float:
        """Upright, the reference hand's pole accelerates by minus this times the arm."""
        return self.pole_mass_kg * self.pole_com_m * self.arm_length_m / self.pole_inertia_kg_m2

    @property
    def viscous_friction_per_s(self) -> float:
        return self.pole_damping_nm_s_rad / self.pole_inertia_kg_m2

    @property
    def dry_friction_rad_s2(self) -> float:
        return self.pole_friction_nm / self.pole_inertia_kg_m2

    @property
    def loaded_arm_inertia_kg_m2(self) -> float:
        """About the servo's axis, with the pole upright on the arm."""
        return self.arm_inertia_kg_m2 + self.pole_mass_kg * self.arm_length_m**2
