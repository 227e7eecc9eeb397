"""Wrappers that record any env's traffic, and single-agent views of multi-agent envs."""

from lspi.envs.inspection import WATCHING_WRAPPERS
from lspi.envs.rounds import Listed, Rounds
from lspi.wrappers.aec_recorder import AECRecorder
from lspi.wrappers.parallel_recorder import ParallelRecorder
from lspi.wrappers.recorder import Recorder
from lspi.wrappers.vector_recorder import VectorRecorder
from lspi.wrappers.views import FixedOpponent, JointAction

WATCHING_WRAPPERS.update([AECRecorder, Listed, ParallelRecorder, Rounds, Recorder, VectorRecorder])

__all__ = [
    "AECRecorder",
    "FixedOpponent",
    "JointAction",
    "ParallelRecorder",
    "Recorder",
    "VectorRecorder",
]
