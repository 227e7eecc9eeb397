"""Wrappers that record any env's traffic, and single-agent views of multi-agent envs."""

from lspi.wrappers.parallel_recorder import ParallelRecorder
from lspi.wrappers.recorder import Recorder
from lspi.wrappers.vector_recorder import VectorRecorder
from lspi.wrappers.views import FixedOpponent, JointAction

__all__ = ["FixedOpponent", "JointAction", "ParallelRecorder", "Recorder", "VectorRecorder"]
