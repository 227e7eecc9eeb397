"""Pictures of results. Each function returns a Matplotlib figure, and saves it if given `path`."""

from lspi.plots.curves import Panel, curve_panels, learning_curve
from lspi.plots.maps import policy_map, value_map
from lspi.plots.rides import Ride, bicycle_paths

__all__ = [
    "Panel",
    "Ride",
    "bicycle_paths",
    "curve_panels",
    "learning_curve",
    "policy_map",
    "value_map",
]
