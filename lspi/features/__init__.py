"""Bases: what a linear agent sees of an observation."""

from lspi.features.basis import Basis
from lspi.features.bicycle import BicycleBasis
from lspi.features.custom import Function, StateActionFeatures, Transformer
from lspi.features.indicators import Tabular, TileCoding
from lspi.features.smooth import RBF, Fourier, Polynomial, RBFGrid
from lspi.features.soccer import SoccerBasis

__all__ = [
    "RBF",
    "Basis",
    "BicycleBasis",
    "Fourier",
    "Function",
    "Polynomial",
    "RBFGrid",
    "SoccerBasis",
    "StateActionFeatures",
    "Tabular",
    "TileCoding",
    "Transformer",
]
