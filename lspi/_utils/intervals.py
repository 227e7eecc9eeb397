"""Means with 95% confidence intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ",.6g"
        if math.isnan(self.low):
            return format(self.mean, spec)
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def to_json(self) -> dict[str, float | None]:
        return {key: None if math.isnan(value) else value for key, value in self._asdict().items()}


def mean_interval(values: Any, least: float | None = None, most: float | None = None) -> Estimate:
    """Student's interval, cut to what the quantity can be. A single value has none."""
    values = np.asarray(values, np.float64)
    mean, n = float(values.mean()), len(values)
    if n < 2:
        return Estimate(mean, math.nan, math.nan)
    margin = float(stdtrit(n - 1, 0.975) * values.std(ddof=1) / math.sqrt(n))
    low, high = mean - margin, mean + margin
    return Estimate(
        mean, low if least is None else max(low, least), high if most is None else min(high, most)
    )


def rate_interval(hits: Any) -> Estimate:
    """Wilson's interval, which stays honest at 0% and 100%."""
    rate, n, z = float(np.mean(hits)), len(hits), float(ndtri(0.975))
    centre = rate + z * z / (2 * n)
    margin = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    shrink = 1 + z * z / n
    return Estimate(
        rate, max(0.0, (centre - margin) / shrink), min(1.0, (centre + margin) / shrink)
    )
