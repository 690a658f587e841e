"""Stepping the envs, and training RHC and PPO, on data of ExtraSensory's shape."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym

from emc_agents import RHC, SB3Agent, Training
from emc_experiments.suites.speed.calls import CELL, bare_cell, random_data, stepper, stock_ppo
from emc_experiments.suites.speed.plain_module import bare_step, fit_by_hand
from emc_experiments.suites.speed.plain_rhc import fit_plain
from emc_experiments.suites.speed.workload import Workload
from emc_experiments.suites.timing import Comparison, comparison_table
from emc_gym import Cost, load
from emc_gym.models import LSTM, TorchModel
from emc_gym.models.recurrent.modules import GRU

_ENV_COUNTS = (16, 1024)
_PUSH_RIGHT_RATE = 0.5  # Of CartPole's random actions.
_COSTS = {
    "a delay for each label, and a shared one": ("EMC-Shared-v0", Cost(delay=[0.1, 0.2, 0.3, 0.4], shared_delay=0.2)),
    "subset loss, independent labels": ("EMC-Shared-v0", Cost(loss="subset")),
    "subset loss, conditioned": ("EMC-Chain-v0", Cost(loss="subset")),
}


def report(workload: Workload) -> str:
    return comparison_table(
        [*_stepping(workload), *_costs(workload), *_torch_model(workload), _rhc(workload), _ppo(workload)]
    )


def _stepping(workload: Workload) -> Iterator[Comparison]:
    data = random_data(workload.shape)
    model = LSTM().initialise(data)
    live: dict[str, Any] = {"dataset": data, "model": model}

    ours = stepper(gym.make("EMC-v0", **live))
    yield Comparison("Env step, live LSTM", CELL, *workload.timer(ours, bare_cell(model, 1)))

    ours = stepper(gym.make("EMC-Evidence-v0"))
    theirs = stepper(gym.make("CartPole-v1"), _PUSH_RIGHT_RATE)
    yield Comparison("Env step, replayed", "CartPole", *workload.timer(ours, theirs))

    for count in _ENV_COUNTS:
        ours = stepper(gym.make_vec("EMC-v0", count, **live))
        yield Comparison(f"VectorEnv of {count}, live LSTM", CELL, *workload.timer(ours, bare_cell(model, count)))

        ours = stepper(gym.make_vec("EMC-Evidence-v0", count))
        theirs = stepper(gym.make_vec("CartPole-v1", count), _PUSH_RIGHT_RATE)
        yield Comparison(f"VectorEnv of {count}, replayed", "CartPole's vector env", *workload.timer(ours, theirs))


def _costs(workload: Workload) -> Iterator[Comparison]:
    for name, (env_id, cost) in _COSTS.items():
        for title, make in (("Env step", gym.make), ("VectorEnv of 1024", partial(gym.make_vec, num_envs=1024))):
            seconds = workload.timer(stepper(make(env_id, cost=cost)), stepper(make(env_id, cost=Cost())))
            yield Comparison(f"{title}, {name}", "the default cost", *seconds)


def _torch_model(workload: Workload) -> Iterator[Comparison]:
    data = random_data(workload.shape)
    model = TorchModel(GRU).initialise(data)
    for count in _ENV_COUNTS:
        ours = stepper(gym.make_vec("EMC-v0", count, dataset=data, model=model))
        seconds = workload.timer(ours, bare_step(model, count))
        yield Comparison(f"VectorEnv of {count}, `gru`", "the bare module", *seconds)

    train, val, _ = data.split()
    training = Training(epochs=workload.epochs, patience=workload.epochs)
    pretrain = partial(TorchModel(GRU, pretraining=training).fit, train, val)
    seconds = workload.timer(pretrain, partial(fit_by_hand, GRU, train, val, training), rounds=3)
    yield Comparison(f"`gru`, {workload.epochs} epochs", "a plain torch loop", *seconds)


def _rhc(workload: Workload) -> Comparison:
    train, val, _ = random_data(workload.shape).split()
    training = Training(epochs=workload.epochs, patience=workload.epochs)  # The baseline never stops early either.
    agent = RHC(lam=0.0, cost=Cost(delay=0), training=training)
    plain = partial(fit_plain, train, val, workload.epochs, training.batch_size)
    seconds = workload.timer(partial(agent.fit, train, val), plain, rounds=3)
    return Comparison(f"RHC, {workload.epochs} epochs", "a plain `nn.LSTMCell` loop", *seconds)


def _ppo(workload: Workload) -> Comparison:
    train, val, _ = load("evidence").split()
    agent = SB3Agent(model="bayes", steps=workload.ppo_steps)
    stock = stock_ppo(gym.make("EMC-Evidence-v0"), workload.stock_ppo_steps)
    ours, theirs = workload.timer(partial(agent.fit, train, val), stock, rounds=1)
    return Comparison(
        "`ppo`, a step of training",
        "stock PPO on one env",
        seconds=ours / agent.history_[-1].steps,
        baseline_seconds=theirs / workload.stock_ppo_steps,
    )
