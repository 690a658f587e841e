"""PPO in plain torch. One small network decides every label, and a trainable model is co-trained beside it.

python torch_ppo.py
emc-gym benchmark --agents torch_ppo:TorchPPO --model bayes
emc-gym benchmark --agents torch_ppo:TorchPPO --model lstm
"""

import copy
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Bernoulli

import emc_gym
from emc_agents import FromLogits
from emc_gym.models import LSTM, TorchModel
from emc_gym.wrappers import VectorPerLabel, joint_logits

N_ENVS = 128
ROLLOUT_STEPS = 32
ROLLOUTS = 120
EPOCHS = 2
MINIBATCHES = 8
HIDDEN_SIZE = 32
LEARNING_RATE = 3e-3
GAE_LAMBDA = 0.8
CLIP = 0.2
ENTROPY_WEIGHT = 0.01
FIRST_LOG_ODDS = -3.0  # At 0, a label would halt within two steps and never see what waiting brings.


def network(n_inputs: int, first_output: float) -> nn.Module:
    """From `[..., n_inputs]` to `[...]`."""
    head = nn.Linear(HIDDEN_SIZE, 1)
    nn.init.zeros_(head.weight)
    nn.init.constant_(head.bias, first_output)
    hidden = [nn.Linear(n_inputs, HIDDEN_SIZE), nn.Tanh(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.Tanh()]
    return nn.Sequential(*hidden, head, nn.Flatten(-2))


class TorchPPO:
    def __init__(self, model: emc_gym.Model, cost: emc_gym.Cost, seed: int = 0) -> None:
        self.co_train = isinstance(model, LSTM | TorchModel)
        # `model_` is the one that gets scored. Co-training changes it in place, so it is a copy of the shared model.
        self.model_ = copy.deepcopy(model) if self.co_train else model
        self.cost = cost
        self.seed = seed

    def fit(self, train: emc_gym.Dataset, val: emc_gym.Dataset | None = None) -> Self:
        torch.manual_seed(self.seed)
        series_envs = gym.make_vec(
            "EMC-v0",
            N_ENVS,
            dataset=train,
            split="all",
            model=self.model_,
            cost=self.cost,
            reward="risk" if self.model_.is_calibrated_for(self.cost) else "shaped",
            co_train=self.co_train,
            autoreset_mode="SameStep",
        )
        envs = VectorPerLabel(series_envs)
        n_inputs = envs.single_observation_space.shape[0]
        self.actor = network(n_inputs, FIRST_LOG_ODDS)
        self.critic = network(n_inputs, 0.0)
        optimizer = torch.optim.Adam([*self.actor.parameters(), *self.critic.parameters()], LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, ROLLOUTS)

        self.observation = torch.as_tensor(envs.reset(seed=self.seed)[0])
        for _ in range(ROLLOUTS):
            rollout = self.collect(envs)
            for _ in range(EPOCHS):
                for rows in torch.randperm(len(rollout["action"])).chunk(MINIBATCHES):
                    optimizer.zero_grad()
                    self.loss({name: values[rows] for name, values in rollout.items()}).backward()
                    optimizer.step()
            schedule.step()

        self.agent = FromLogits(logits=joint_logits(self.logits, envs), model=self.model_)
        return self

    @torch.no_grad()
    def collect(self, envs: VectorPerLabel) -> dict[str, torch.Tensor]:
        """Play one rollout, and return the steps at which a label was open, with their advantages."""
        steps = []
        for _ in range(ROLLOUT_STEPS):
            policy = Bernoulli(logits=self.actor(self.observation))
            action = policy.sample()
            next_observation, reward, terminated, _, info = envs.step(action.numpy())
            step = {
                "observation": self.observation,
                "action": action,
                "log_prob": policy.log_prob(action),
                "value": self.critic(self.observation),
                "reward": torch.as_tensor(reward, dtype=torch.float32),
                "terminated": torch.as_tensor(terminated),
                "active": torch.as_tensor(info["active"]),
            }
            steps.append(step)
            self.observation = torch.as_tensor(next_observation)

        # Generalised advantage estimation, with no discount: the reward already charges for delay.
        next_value = self.critic(self.observation)
        advantage = torch.zeros_like(next_value)
        for step in reversed(steps):
            goes_on = ~step["terminated"]
            td_error = step["reward"] + goes_on * next_value - step["value"]
            advantage = td_error + goes_on * GAE_LAMBDA * advantage
            step["advantage"] = advantage
            next_value = step["value"]

        rollout = {name: torch.cat([step[name] for step in steps]) for name in steps[0]}
        return {name: values[rollout["active"]] for name, values in rollout.items()}

    def loss(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        policy = Bernoulli(logits=self.actor(batch["observation"]))
        ratio = (policy.log_prob(batch["action"]) - batch["log_prob"]).exp()
        advantage = nn.functional.layer_norm(batch["advantage"], batch["advantage"].shape)  # Mean 0, variance 1.
        policy_loss = -torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
        value_loss = nn.functional.mse_loss(self.critic(batch["observation"]), batch["value"] + batch["advantage"])
        return policy_loss + value_loss - ENTROPY_WEIGHT * policy.entropy().mean()

    @torch.no_grad()
    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self.actor(torch.as_tensor(rows)).numpy()

    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        return self.agent.predict(observation, state, episode_start, deterministic)


if __name__ == "__main__":
    torch.set_num_threads(1)
    env = gym.make("EMC-Evidence-v0").unwrapped
    agent = TorchPPO(env.model, env.cost).fit(env.dataset)
    result = emc_gym.evaluate(agent, gym.make("EMC-Evidence-v0", split="test"))
    print(f"Cost {result.cost:.3f}; the best fixed step costs 0.288 and the optimum 0.215.")
