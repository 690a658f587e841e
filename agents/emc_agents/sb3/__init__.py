"""Stable-Baselines3 on the env: ready-made agents, and the pieces that make them learn."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
