from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from emc_agents.sb3 import ALGORITHMS, PerLabelVecEnv, SB3Agent
from emc_agents.sb3.exploring_starts import ExploringStartsVecEnv
from emc_gym.envs.label_features import is_open

HORIZON = 20
N_LABELS = 6


@pytest.mark.parametrize("action_format", ["discrete", "box"])
def test_a_policy_that_always_halts_meets_every_step_equally_often(action_format):
    env = ExploringStartsVecEnv("EMC-Evidence-v0", 100, share=0.75, action_format=action_format)
    env.seed(0)
    env.reset()
    halt = np.ones((env.num_envs, *env.action_space.shape), env.action_space.dtype)
    halted_at = [[] for _ in range(100)]
    for _ in range(200):
        for slot, info in enumerate(env.step(halt)[3]):
            if "steps" in info:
                halted_at[slot // N_LABELS].append(info["steps"][0])

    assert halt.all()
    assert all(steps == [1] * 200 for steps in halted_at[75:])
    # Only the first ten episodes of each are sure to have ended, however long they are.
    counts = np.bincount(np.ravel([steps[:10] for steps in halted_at[:75]]), minlength=HORIZON + 1)[1:]
    assert chisquare(counts).pvalue > 0.01


def test_a_late_start_shows_and_pays_what_waiting_would_have(live):
    late = ExploringStartsVecEnv("EMC-v0", 40, share=0.9, **live)
    plain = PerLabelVecEnv("EMC-v0", 40, **live)
    for env in (late, plain):
        env.seed(0)
        env.set_options([{"index": slot // 3} for slot in range(env.num_envs)])
    seen = late.reset()
    expected = plain.reset()
    running = np.ones(late.num_envs, bool)  # The slots in their first episode.
    hidden_at_first = ~is_open(seen)
    late_decisions = 0
    for action in np.random.default_rng(0).integers(2, size=(late.model.horizon, late.num_envs)):
        deciding = running & is_open(seen)
        late_decisions += (deciding & hidden_at_first).sum()
        np.testing.assert_array_equal(seen[deciding], expected[deciding])

        seen, rewards, dones, _ = late.step(action)
        expected, expected_rewards, expected_dones, _ = plain.step(action * deciding)
        np.testing.assert_array_equal(rewards[running], expected_rewards[running])
        np.testing.assert_array_equal(dones[running], expected_dones[running])
        running &= ~dones
    assert late_decisions > 10
    assert not running.any()


def test_sac_waits_for_the_label_whose_evidence_comes_last(evidence, score):
    train, val, fresh = evidence
    agent = SB3Agent(algorithm="sac", model="bayes", steps=100_000, seed=100).fit(train, val.subset(slice(500)))
    steps = score(agent, fresh.subset(slice(1000))).decisions.steps
    assert np.mean(steps[:, -1] == 1) < 0.05


@pytest.mark.parametrize("share", [-0.1, 1, np.nan])
def test_a_share_out_of_range_is_refused(share):
    with pytest.raises(ValueError, match="at least 0 and below 1"):
        ExploringStartsVecEnv("EMC-Evidence-v0", 4, share=share)


def test_exploring_starts_are_refused_on_the_joint_action():
    with pytest.raises(ValueError, match="per-label view"):
        replace(ALGORITHMS["ppo"], exploring_starts=0.5)
