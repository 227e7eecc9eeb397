"""Pictures of results. Each function returns a Matplotlib figure, and saves it if given `path`."""

from lspi.plots.curves import Panel, curve_panels, learning_curve
from lspi.plots.iterations import q_iterations
from lspi.plots.maps import policy_map, value_map
from lspi.plots.rides import Ride, bicycle_paths
from lspi.plots.strategies import mixed_strategies

__all__ = [
    "Panel",
    "Ride",
    "bicycle_paths",
    "curve_panels",
    "learning_curve",
    "mixed_strategies",
    "policy_map",
    "q_iterations",
    "value_map",
]
