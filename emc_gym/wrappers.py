"""Gymnasium wrappers that let one small network decide every label, in any RL library."""

from emc_gym.envs.vector_wrappers import VectorLabelFeatures, VectorPerLabel
from emc_gym.envs.views import joint_logits
from emc_gym.envs.wrappers import LabelFeatures, PerLabel

__all__ = ["LabelFeatures", "PerLabel", "VectorLabelFeatures", "VectorPerLabel", "joint_logits"]
