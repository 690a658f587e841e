"""Format 1, of release 0.2, which held objects' attributes. Only this module knows their names.

Each function takes exactly the attributes that an object had, so a file with others is refused. The numbers here
are those that 0.2 kept in its code: they belong to its files and must never change.
"""

import sys
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import numpy as np

from emc_gym.saving.archive import Record
from emc_gym.saving.types import TYPES


def record(type_name: str, /, **fields: Any) -> Record:
    return Record(type_name, fields)


def same(type_name: str, **constants: Any) -> Callable[..., Record]:
    """For a type whose attributes are its fields today, beside the `constants`."""
    return partial(record, type_name, **constants)


def training(**changes: Any) -> Record:
    defaults = {"learning_rate": 1e-2, "weight_decay": 400.0, "batch_size": 128, "epochs": 200}
    return Record("training", defaults | {"max_updates": 5000, "patience": 30, "device": "cpu"} | changes)


def _schema(**fields: Any) -> Record:
    lists = ("columns", "sum", "static_columns", "categories", "counted", "label_columns", "label_names")
    empty = dict.fromkeys(lists, ())
    events = {"onset": None, "restarts": False, "blank_is_no": False, "split": None}
    gaps = {"longest_gap": None, "numeric_times": False}
    return record("schema", encoding="utf-8", joined_by=fields["id"] or "id", **empty, **gaps, **events, **fields)


def _task(**fields: Any) -> Record:
    cost = record("cost", miss=1.0, false_alarm=1.0, delay=0.3, shared_delay=0.0, loss="hamming")
    return record("task", cost=cost, **fields)


def _bayes(*, task: Any, n_labels: Any, n_features: Any, horizon: Any, _signal: Any, _prior_log_odds: Any) -> Record:
    return record("bayes", task=task, reads_decisions=True)


def _scaler(*, flags_missing: Any, width: Any, _low: Any, _high: Any, _centre: Any, _gain: Any) -> Record:
    return record("scaler", flags_missing=flags_missing, low=_low, high=_high, centre=_centre, gain=_gain)


def _lstm(*, state_size: Any, trained: Any = False, subsets: Any = (), free_units: Any = 8, **rest: Any) -> Record:
    rest.pop("supervised", None)
    return record(
        "lstm",
        hidden_size=state_size,
        trained=trained,
        head_subsets=list(subsets),
        free_units=free_units,
        pretraining=training(max_updates=1500, patience=20),
        training_series=None,
        learnt_dependence=None,
        **rest,
    )


def _filter_bank(*, scales: Any) -> Record:
    """It has become a field of the features."""
    return record("filter-bank", scales=scales[:, 0])


def _summary(
    *, scaler: Any, n_features: Any, horizon: Any, bank: Any, channels: Any, memory_size: Any, recent: Any
) -> Record:
    """Its features were the first of today's, without the two blocks on gaps if the training series had none."""
    statistics = 6 * channels * n_features
    time_column = statistics + 2 * n_features
    columns = np.append(np.arange(time_column if scaler.fields.pop("has_gaps") else statistics), time_column)
    scales = np.zeros(0) if bank is None else bank.fields["scales"]
    constants = {"energy_span": 4.0, "energy_floor": 0.01}
    return record("running-features", scaler=scaler, scales=scales, horizon=horizon, columns=columns, **constants)


def _summary_model(
    type_name: str, *, summary: Any, steps: Any, base_log_odds: Any, varies: Any, blend: Record, **rest: Any
) -> Record:
    # A label that did not vary kept its base rate, which is the last input of the blend but one.
    weights = blend.fields["weights"]
    weights[~varies] = np.arange(weights.shape[1]) == weights.shape[1] // 2 - 2
    checkpoints = None if len(steps) == steps[-1] else steps
    unrecorded = {"training_series": None, "learnt_dependence": None}
    return record(type_name, features=summary, checkpoints=checkpoints, blend=blend, **unrecorded, **rest)


def _ensemble(*, own_memory: Any, forests: Any, networks: Any, base_rates: Any, **rest: Any) -> Record:
    """The first forest and networks read all features, and the second the last ones, of the latest reading."""
    n_features = len(rest["summary"].fields["columns"])
    for network in networks:
        network.fields["columns"] = np.arange(n_features)[-len(network.fields["centre"]) :]
    whole, latest = forests
    trees = latest.fields["trees"].fields
    trees["feature"] = networks[1].fields["columns"][trees["feature"]]
    pooled = record("pooled", member=latest, n_labels=len(base_rates))
    return _summary_model("ensemble", lead=None, members=[whole, pooled, *networks], **rest)


def _prefix(**rest: Any) -> Record:
    return _summary_model("scikit-learn", estimator=None, floor=1e-3, **rest)


def _pooling_networks(*, memory_size: Any, centre: Any, gain: Any, weights: Any) -> Record:
    return record("pooling-networks", limit=5.0, centre=centre, gain=gain, weights=weights)


def _trees(*, roots: Any, **rest: Any) -> Record:
    return record("trees", roots=roots, first_output=np.zeros(len(roots), int), **rest)


MIGRATION: dict[str, Callable[..., Record]] = {
    "cost": same("cost", shared_delay=0.0, loss="hamming"),
    "delay-table": same("delay-table"),
    "schema": _schema,
    "task": _task,
    "training": same("training"),
    "bayes": _bayes,
    "scaler": _scaler,
    "lstm": _lstm,
    "deep-lstm": _lstm,
    "blend": same("blend", exclusive=False, time_power=1.0),
    "filter-bank": _filter_bank,
    "fold-forest": same("forest-member", floor=0.005, prior_weight=0.01),
    "linear-chain": same("linear-chain", sampled_paths=64),
    "pooling-networks": _pooling_networks,
    "robust-scaler": same("robust-scaler"),
    "summary": _summary,
    "trees": _trees,
    "ensemble": _ensemble,
    "prefix": _prefix,
    "forest": partial(_summary_model, "forest", floor=1e-3),
    "chain": partial(_summary_model, "chain", floor=1e-3, structure=11),
}


def register_pickled_names() -> None:
    """Stable-Baselines3's `save` pickles a co-trained model under the module names that it had in 0.2."""
    for module, name, old_type in (
        ("lstm", "LSTM", "lstm"),
        ("deep", "DeepLSTM", "lstm"),
        ("scaling", "Scaler", "scaler"),
    ):
        old = ModuleType(f"emc_gym.models.{module}")
        setattr(old, name, _unpickling_class(old_type))
        sys.modules[old.__name__] = old


def _unpickling_class(type_name: str) -> type:
    """A subclass of today's class, whose instances take their old attributes and turn into it."""
    today = resolve_name(TYPES[type_name])

    def set_state(self: Any, attributes: dict[str, Any]) -> None:
        self.__class__ = today
        for name, value in MIGRATION[type_name](**attributes).fields.items():
            if isinstance(value, Record):
                value = resolve_name(TYPES[value.type])(**value.fields)
            setattr(self, name, value)

    return type(today.__name__, (today,), {"__setstate__": set_state})
