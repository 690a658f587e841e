"""TorchRL's PPO on the batched per-label view, in which each label of each series is an env.

python torchrl_ppo.py
emc-gym benchmark --agents torchrl_ppo:TorchRLPPO --model bayes
"""

from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torch.distributions import Categorical
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import emc_gym
from emc_agents import FromLogits
from emc_gym.wrappers import VectorPerLabel, joint_logits

N_ENVS = 128
ROLLOUT_STEPS = 32
ROLLOUTS = 80
EPOCHS = 2
MINIBATCHES = 8
HIDDEN_SIZES = (32, 32)
LEARNING_RATE = 3e-3
GAE_LAMBDA = 0.8
# Of waiting and of halting. If they were equal, a label would halt within two steps and never see what waiting brings.
FIRST_LOGITS = (0.0, -3.0)


class TorchRLPPO:
    def __init__(self, model: emc_gym.Model, cost: emc_gym.Cost, seed: int = 0) -> None:
        self.model_ = model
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
            autoreset_mode="SameStep",  # TorchRL refuses Gymnasium's default.
        )
        envs = VectorPerLabel(series_envs)
        torch_envs = GymWrapper(envs, categorical_action_encoding=True)
        torch_envs.set_seed(self.seed)

        n_inputs = envs.single_observation_space.shape[0]
        self.network = MLP(n_inputs, 2, num_cells=HIDDEN_SIZES)
        self.network[-1].bias.data = torch.tensor(FIRST_LOGITS)
        actor = ProbabilisticActor(
            TensorDictModule(self.network, in_keys=["observation"], out_keys=["logits"]),
            in_keys=["logits"],
            distribution_class=Categorical,
            return_log_prob=True,
        )
        critic = ValueOperator(MLP(n_inputs, 1, num_cells=HIDDEN_SIZES))
        add_advantages = GAE(gamma=1.0, lmbda=GAE_LAMBDA, value_network=critic)  # The reward already charges for delay.
        ppo = ClipPPOLoss(actor, critic, normalize_advantage=True)
        optimizer = torch.optim.Adam(ppo.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, ROLLOUTS)

        frames = ROLLOUT_STEPS * envs.num_envs
        collector = Collector(
            torch_envs,
            actor,
            frames_per_batch=frames,
            total_frames=ROLLOUTS * frames,
            auto_register_policy_transforms=False,
        )
        for rollout in collector:
            with torch.no_grad():
                add_advantages(rollout)
            # A halted label idles until its series ends, and the last entry of its observation is then 1.
            active = rollout[rollout["observation"][..., -1] == 0]
            for _ in range(EPOCHS):
                for rows in torch.randperm(len(active)).chunk(MINIBATCHES):
                    losses = ppo(active[rows])
                    optimizer.zero_grad()
                    (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
                    optimizer.step()
            schedule.step()

        self.agent = FromLogits(logits=joint_logits(self.logits, envs), model=self.model_)
        return self

    @torch.no_grad()
    def logits(self, rows: np.ndarray) -> np.ndarray:
        wait, halt = self.network(torch.as_tensor(rows)).unbind(-1)
        return (halt - wait).numpy()

    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        return self.agent.predict(observation, state, episode_start, deterministic)


if __name__ == "__main__":
    torch.set_num_threads(1)
    env = gym.make("EMC-Evidence-v0").unwrapped
    agent = TorchRLPPO(env.model, env.cost).fit(env.dataset)
    result = emc_gym.evaluate(agent, gym.make("EMC-Evidence-v0", split="test"))
    print(f"Cost {result.cost:.3f}; the best fixed step costs 0.288 and the optimum 0.215.")
