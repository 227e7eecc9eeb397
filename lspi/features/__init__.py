"""Bases: what a linear agent sees of an observation."""

from lspi.features.actions import TimesActions
from lspi.features.basis import Basis
from lspi.features.bicycle import BicycleBasis
from lspi.features.custom import Function, StateActionFeatures, Transformer
from lspi.features.factored import Factor, Factored
from lspi.features.indicators import Bins, Tabular, TileCoding
from lspi.features.kernel import Kernel
from lspi.features.networks import (
    Imbalance,
    Shortfall,
    power_grid_basis,
    sysadmin_basis,
    team_flow_basis,
)
from lspi.features.smooth import RBF, Fourier, Polynomial, RBFGrid
from lspi.features.soccer import SoccerBasis
from lspi.features.tetris import TetrisBasis, TetrisBoardBasis

__all__ = [
    "RBF",
    "Basis",
    "BicycleBasis",
    "Bins",
    "Factor",
    "Factored",
    "Fourier",
    "Function",
    "Imbalance",
    "Kernel",
    "Polynomial",
    "RBFGrid",
    "Shortfall",
    "SoccerBasis",
    "StateActionFeatures",
    "Tabular",
    "TetrisBasis",
    "TetrisBoardBasis",
    "TileCoding",
    "TimesActions",
    "Transformer",
    "power_grid_basis",
    "sysadmin_basis",
    "team_flow_basis",
]
