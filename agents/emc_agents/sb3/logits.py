"""Reads the log-odds of halting off any kind of SB3 policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from emc_agents.hazard import Memory

# A greedy policy has a score and no probability. Scaled up, its sign decides, and a budget can still shift it.
GREEDY_SHARPNESS = 1e4


@torch.no_grad()
def halting_logits(policy: Any, observations: np.ndarray, starts: np.ndarray, memory: Memory) -> tuple[Tensor, Memory]:
    """One row of logits for each observation, and a recurrent policy's new memory."""
    seen = torch.tensor(observations, device=policy.device)
    if hasattr(policy, "q_net"):
        return GREEDY_SHARPNESS * policy.q_net(seen).diff(), ()
    if hasattr(policy, "quantile_net"):
        return GREEDY_SHARPNESS * policy.quantile_net(seen).mean(1).diff(), ()
    if hasattr(policy, "actor"):
        # The action is read before its tanh, which would flatten the scores that a budget ranks.
        actor = policy.actor
        if hasattr(actor, "get_action_dist_params"):
            return GREEDY_SHARPNESS * actor.get_action_dist_params(seen)[0], ()
        return GREEDY_SHARPNESS * actor.mu[:-1](actor.extract_features(seen, actor.features_extractor)), ()

    if hasattr(policy, "lstm_actor"):
        empty = np.zeros((policy.lstm_actor.num_layers, len(seen), policy.lstm_output_dim), np.float32)
        states = tuple(seen.new_tensor(state) for state in memory or (empty, empty))
        distribution, states = policy.get_distribution(seen, states, seen.new_tensor(starts))
        memory = tuple(state.cpu().numpy() for state in states)
    else:
        distribution = policy.get_distribution(seen)
    inner = getattr(distribution, "distributions", None) or distribution.distribution
    if isinstance(inner, torch.distributions.Bernoulli):
        return inner.logits, memory
    if isinstance(inner, torch.distributions.Normal):
        return torch.special.ndtr(inner.mean / inner.stddev).logit(), memory
    return torch.cat([pair.logits.diff() for pair in (inner if isinstance(inner, list) else [inner])], dim=1), memory
