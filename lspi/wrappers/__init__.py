"""Wrappers that record any env's traffic."""

from lspi.wrappers.recorder import Recorder
from lspi.wrappers.vector_recorder import VectorRecorder

__all__ = ["Recorder", "VectorRecorder"]
