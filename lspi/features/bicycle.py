"""The thesis's bicycle basis (§9.3)."""

import math
from dataclasses import dataclass

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.compiled import kernel
from lspi.features.basis import Basis, as_points
from lspi.storage.registry import saved_type


@kernel
def _features(observations: FloatArray, raw_angle: bool) -> FloatArray:
    features = np.empty((len(observations), 20))
    for i in range(len(observations)):
        steer, steer_rate = observations[i, 0], observations[i, 1]
        tilt, tilt_rate, angle = observations[i, 2], observations[i, 3], observations[i, 5]
        off = angle if raw_angle else math.copysign(1 - math.cos(angle), angle)
        rest = (math.pi if angle >= 0 else -math.pi) - off
        row = (
            1.0, tilt, tilt_rate, tilt**2, tilt_rate**2, tilt * tilt_rate,
            steer, steer_rate, steer**2, steer_rate**2, steer * steer_rate,
            tilt * steer, tilt * steer**2, tilt**2 * steer,
            off, off**2, off * steer, rest, rest**2, rest * steer,
        )  # fmt: skip
        for j in range(20):
            features[i, j] = row[j]
    return features


@saved_type
@dataclass(eq=False)
class BicycleBasis(Basis):
    """1, ω, ω̇, ω², ω̇², ωω̇, θ, θ̇, θ², θ̇², θθ̇, ωθ, ωθ², ω²θ, ψ, ψ², ψθ, ψ̄, ψ̄², ψ̄θ; ψ̄ = ±π − ψ.

    Parameters
    ----------
    raw_angle
        Use ψ itself. The thesis's simulator gave its features sgn ψ · (1 − cos ψ) in place of ψ,
        and by default so does this.
    """

    raw_angle: bool = False
    observation_size = 6

    def transform(self, observations: Array) -> FloatArray:
        return _features(as_points(observations, self.observation_size), bool(self.raw_angle))
