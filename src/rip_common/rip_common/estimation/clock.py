"""When a sensor's frames were taken, on this computer's clock.

A frame's arrival is its sampling time plus a delay that varies, and its stamp comes from a clock
that may run a few per cent fast or slow. The quickest frames tie the two together.
"""

import numpy as np
from numpy.typing import NDArray

from rip_common.estimation.numerics import opening

Floats = NDArray[np.float64]

_BASELINE_FRAMES = 2000  # over which the two clocks are compared
_QUICKEST_OF_FRAMES = 1001
_MAX_AGE_S = 0.25  # beyond this, the sensor's clock has jumped or stood still
_MAX_RATE_ERROR = 0.2


def clock_rate(received_s: Floats, device_s: Floats) -> float | None:
    """The sensor's seconds in one of the computer's. None if its stamps are no clock."""
    lag = min(len(received_s) // 4, _BASELINE_FRAMES)
    if not lag:
        return None
    host_s, own_s = (each[lag:] - each[:-lag] for each in (received_s, device_s))
    usual = np.sort(own_s / np.maximum(host_s, 1e-9))[len(host_s) // 2]
    unbroken = np.abs(own_s - usual * host_s) < _MAX_AGE_S
    if not abs(usual - 1) < _MAX_RATE_ERROR:
        return None
    return float(own_s[unbroken].sum() / host_s[unbroken].sum())


def sample_times_s(received_s: Floats, device_s: Floats) -> Floats:
    """Each frame's arrival, less the time by which it was slower than the quickest near it."""
    rate = clock_rate(received_s, device_s)
    if rate is None:
        return received_s
    offset_s = (received_s - received_s[0]) - (device_s - device_s[0]) / rate
    # An opening is a lower envelope that follows drift and steps.
    age_s = offset_s - opening(offset_s, _QUICKEST_OF_FRAMES)
    return np.asarray(received_s - np.where(age_s < _MAX_AGE_S, age_s, 0.0))
