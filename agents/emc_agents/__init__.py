"""Halting policies for emc-gym. Each name is imported on first use, so deciding needs neither torch nor SB3."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
