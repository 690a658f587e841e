"""An actor-critic policy for the joint action, with one network shared by all labels."""

from typing import Any

from stable_baselines3.common.distributions import BernoulliDistribution
from stable_baselines3.common.policies import ActorCriticPolicy

from emc_agents.sb3.correlated import CorrelatedBernoulli
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.networks import Actor, Critic


class SharedAcrossLabels:
    """Mixin for an SB3 actor-critic policy: replaces its two heads with networks shared by all labels.

    What is learnt about one label then carries over to the others, and a halted label's logit is
    a constant, so it adds no gradient.

    Args:
        features: `LabelFeatures(env.model, env.cost)`.
        width: Of the two hidden layers.
        trust: Above 0, the untrained policy is a soft confidence threshold of this steepness, and the network
            learns a correction to it. That helps where series are few and rewards noisy.
        state_per_label: As in `LabelNetwork`. It needs many series.
    """

    action_dist: Any
    action_net: Any
    value_net: Any

    def __init__(
        self: Any,
        *args: Any,
        features: LabelFeatures,
        width: int = 32,
        trust: float = 0.0,
        state_per_label: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs | {"net_arch": []})
        self._label_arguments = {
            "features": features,
            "width": width,
            "trust": trust,
            "state_per_label": state_per_label,
        }
        memory_size = getattr(self, "lstm_output_dim", 0)
        self.action_net = Actor(features, memory_size, width, state_per_label, self.action_net.out_features, trust)
        self.value_net = Critic(features, memory_size, width, state_per_label)
        if features.cost.couples_labels and type(self.action_dist) is BernoulliDistribution:
            self.action_dist = CorrelatedBernoulli(features.layout.n_labels)
        learning_rate = self.optimizer.defaults["lr"]
        self.optimizer = self.optimizer_class(self.parameters(), lr=learning_rate, **self.optimizer_kwargs)

    def _get_constructor_parameters(self: Any) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._label_arguments  # type: ignore[misc]


class HaltingPolicy(SharedAcrossLabels, ActorCriticPolicy):
    """For PPO, A2C and TRPO."""
