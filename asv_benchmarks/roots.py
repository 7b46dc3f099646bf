"""Kepler's equation for 2,000 mean anomalies, with the gradient by the eccentricity."""

import numpy as np
from scipy.optimize import brentq

from .common import best_seconds, first_call_seconds, gradient_call, ratio_of_times

MEANS = np.linspace(0.1, 6, 2000)
ECCENTRICITY = np.array([0.3])


def kepler(anomaly, eccentricity, mean):
    return anomaly - eccentricity * np.sin(anomaly) - mean


def anomalies(p):
    return np.array([brentq(kepler, 0, 7, (p[0], mean), xtol=1e-13) for mean in MEANS])


def by_hand():
    found = anomalies(ECCENTRICITY)
    return np.sum(np.cos(found)), -np.sum(np.sin(found) ** 2 / (1 - ECCENTRICITY * np.cos(found)))


def _compiled():
    return gradient_call(lambda p: np.sum(np.cos(anomalies(p))), (ECCENTRICITY,), "jit")


def track_root_with_its_derivative():
    return best_seconds(_compiled()) / MEANS.size


def track_scipy_by_hand_over_jit():
    return ratio_of_times(by_hand, _compiled())


def track_first_call():
    return first_call_seconds(__name__, "_compiled()")


track_scipy_by_hand_over_jit.unit = "ratio"
for _time in (track_root_with_its_derivative, track_first_call):
    _time.unit = "seconds"
