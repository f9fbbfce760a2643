"""The servo's velocity loop in the plant: dead time, the acceleration profile and the PI law."""

import math
from collections import deque

from rip_common.servo_model import ServoModel
from rip_common.velocity_pi import VelocityPi


class VelocityLoop:
    def __init__(self, model: ServoModel, step_s: float) -> None:
        self._model = model
        self._step_s = step_s
        self._pi = VelocityPi(step_s)
        self.max_duty = 1.0
        self.max_acceleration_rad_s2 = math.inf
        self.set_gains(model.spec.datasheet.p_gain, model.spec.datasheet.i_gain)
        self.restart(0.0)

    def set_gains(self, p_gain: int, i_gain: int) -> None:
        """In the units of the gain registers."""
        self._kp = self._model.kp(p_gain)
        self._ki = self._model.ki(i_gain)

    def restart(self, speed_rad_s: float) -> None:
        """As if it had been holding that speed."""
        self.goal_rad_s = speed_rad_s / self._model.gain
        self.reference_rad_s = speed_rad_s
        self.duty: float = speed_rad_s / self._model.spec.speed_per_duty_rad_s
        self._state = self._pi.steady(speed_rad_s, self.duty)
        length = round(self._model.delay_s / self._step_s) + 1
        self._goals = deque([self.goal_rad_s] * length, maxlen=length)

    def step(self, speed_rad_s: float) -> float:
        """Returns the duty for the next step."""
        self._goals.append(self.goal_rad_s)
        reference = self._goals[0] * self._model.gain
        if self.max_acceleration_rad_s2 < math.inf:
            max_change = self.max_acceleration_rad_s2 * self._step_s
            if abs(change := reference - self.reference_rad_s) > max_change:
                reference = self.reference_rad_s + math.copysign(max_change, change)
        self.reference_rad_s = reference
        self.duty, self._state = self._pi.step(
            self._state, self._kp, self._ki, reference, speed_rad_s, self.max_duty
        )
        return float(self.duty)
