"""Batch reinforcement learning: record an env, fit an agent, evaluate it.

Importing the package registers the envs. The public names are listed in `__init__.pyi`, and each
loads on first use.
"""

import lazy_loader

from lspi.envs.registry import register_all

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_all()
