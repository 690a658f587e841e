"""Classifier and regressor chains as scikit-learn estimators. docs/chains.md is the manual.

Each name is imported on first use, so `layers` needs no scikit-learn and only `ChainHead` needs torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
