import numpy as np
import torch
from stable_baselines3 import TD3

from emc_agents.sb3 import PerLabelVecEnv
from emc_agents.sb3.box_critic import SignTD3Policy


def make_td3():
    env = PerLabelVecEnv("EMC-Evidence-v0", 4, action_format="box")
    td3 = TD3(SignTD3Policy, env, 3e-3, buffer_size=100, policy_kwargs={"net_arch": [16]}, seed=0)
    return td3, torch.tensor(env.reset())


def test_the_critic_learns_a_step_and_still_gives_its_slope():
    td3, observations = make_td3()
    actions = torch.linspace(-1, 1, len(observations))[:, None]
    waiting = -0.2
    halting = -0.5
    for _ in range(1000):
        actions = actions[torch.randperm(len(actions))]
        targets = torch.where(actions > 0, halting, waiting)
        loss = sum((values - targets).square().mean() for values in td3.critic(observations, actions))
        td3.critic.optimizer.zero_grad()
        loss.backward()
        td3.critic.optimizer.step()

    for values in td3.critic(observations, actions):
        np.testing.assert_allclose(values.detach(), targets, atol=0.02)
    actions.requires_grad_()
    (slopes,) = torch.autograd.grad(td3.critic.q1_forward(observations, actions).sum(), actions)
    np.testing.assert_allclose(slopes, (halting - waiting) / 2, atol=0.02)


def test_sb3_saves_and_loads_the_critic(tmp_path):
    td3, observations = make_td3()
    td3.learn(200).save(tmp_path / "td3.zip")
    loaded = TD3.load(tmp_path / "td3.zip")
    actions = torch.linspace(-1, 1, len(observations))[:, None]
    assert torch.equal(*(each.critic.q1_forward(observations, actions) for each in (td3, loaded)))
