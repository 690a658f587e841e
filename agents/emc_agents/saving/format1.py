"""The agents of format 1, in which an agent and its policy were one object. See `emc_gym.saving.format1`.

Each agent's function takes what that class added to the common attributes. A file may also hold an unfitted agent,
as the classifier's argument, which has only its settings.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from emc_gym.saving import format1
from emc_gym.saving.archive import Record
from emc_gym.saving.format1 import record, same

_MAX_MARGIN = 6.0

# From a fitted agent's model, cost and further attributes to the fields of the fitted agent today.
Fitted = Callable[..., dict[str, Any]]


def _agent(
    type_name: str, settings: tuple[str, ...], fitted: Fitted, policy: tuple[str, dict[str, Any]] | None = None
) -> Callable[..., Record]:
    """
    Args:
        settings: The constructor's arguments, beside cost, budget and seed.
        policy: The name and the arguments of the unfitted policy, if the agent takes one today. Settings of
            the same names have moved there.
    """

    def migrate(*, cost: Record, budget: Any, seed: Any, **rest: Any) -> Record:
        fields = {"model": None, "cost": cost, "budget": budget, "seed": seed}
        fields |= {name: rest.pop(name) for name in settings}
        arguments = {}
        if policy is not None:
            arguments = {name: fields.pop(name, default) for name, default in policy[1].items()}
            fields["policy"] = Record(policy[0], arguments)
        if rest:
            model = rest.pop("model_")
            fields |= {"model_": model} | fitted(model, cost, **rest)
            fields["policy_"].fields |= arguments
        return Record(type_name, fields)

    return migrate


def _horizon(model: Record) -> int:
    fields = model.fields
    if model.type == "bayes":
        return int(fields["task"].fields["length"])
    if model.type == "one-per-label":
        return _horizon(fields["models"][0])
    return _horizon(fields["encoder"]) if model.type == "encoder-decoder" else int(fields["horizon"])


def _policy(type_name: str, /, dial: float | None = None, **fields: Any) -> dict[str, Any]:
    return {"policy_": record(type_name, dial=dial or 0.0, **fields)}


def _hazard(type_name: str, haste: float, /, **fields: Any) -> dict[str, Any]:
    return _policy(type_name, float(np.arcsinh(haste) / 14.0), bias=haste, **fields)


def _fixed(model: Record, cost: Record, *, level_: Any, _levels: Any = None, _chosen: Any = None) -> dict[str, Any]:
    return _policy("fixed-step", horizon=_horizon(model), step=int(level_[0]))


def _threshold(model: Record, cost: Record, *, level_: Any, _levels: Any, _chosen: Any) -> dict[str, Any]:
    return _policy("confidence-threshold", per_label=False, ladder=_levels, middle=_chosen, level=level_)


def _checkpoint_rule(type_name: str, dial: Any, checkpoints: Any, /, **fields: Any) -> dict[str, Any]:
    return _policy(type_name, dial, checkpoints=checkpoints, only_at_checkpoints=True, **fields)


def _backward_induction(model: Record, cost: Record, *, checkpoints_: Any, dial_: Any, gain_: Any) -> dict[str, Any]:
    constants = {"record": None, "knot_spacing": 0.45, "margin_unit": 0.5}
    return _checkpoint_rule("backward-induction", dial_, checkpoints_, gain=gain_, **constants)


def _economy(model: Record, cost: Record, *, checkpoints_: Any, dial_: Any, edges_: Any, halts_: Any) -> dict[str, Any]:
    return _checkpoint_rule("economy", dial_, checkpoints_, record=None, edges=edges_, halting_bins=halts_)


def _mori(model: Record, cost: Record, *, checkpoints_: Any, dial_: Any, form_: Any, level_: Any) -> dict[str, Any]:
    miss, false_alarm = (np.array(cost.fields[name]) for name in ("miss", "false_alarm"))
    largest_risk = float(np.max(miss * false_alarm / (miss + false_alarm)))
    return _checkpoint_rule("mori", dial_, checkpoints_, slope=form_, level=level_, largest_risk=largest_risk)


def _teaser(
    model: Record, cost: Record, *, checkpoints_: Any, dial_: Any, form_: Any, least_margin_: Any
) -> dict[str, Any]:
    return _checkpoint_rule("teaser", dial_, checkpoints_, record=None, streak=form_, least_margin=least_margin_)


def _elects(model: Record, cost: Record, *, haste_: Any, weights_: Any) -> dict[str, Any]:
    return _hazard("elects", haste_, weights=weights_, max_margin=_MAX_MARGIN)


def _auto(model: Record, cost: Record, *, costs_: Any, rule_: Record) -> dict[str, Any]:
    return {"costs_": costs_, "policy_": rule_.fields["policy_"]}


def _optimal(model: Record, cost: Record, *, waiting_band_: Any, label_costs_: Any) -> dict[str, Any]:
    return {"label_costs_": label_costs_} | _policy("waiting-band", band=waiting_band_)


def _rhc(model: Record, cost: Record, *, policy_: Any, haste_: Any) -> dict[str, Any]:
    input_scales = np.array([0.3] * (policy_.shape[1] - 3) + [3.0, 1.0, 3.0], np.float32)
    return _hazard("halting-network", haste_, weights=policy_ * input_scales, max_margin=_MAX_MARGIN)


def _earliest(model: Record, cost: Record, *, chains_: list[Record], haste_: Any) -> dict[str, Any]:
    weights = np.array([chain.fields["policy_"].fields["weights"] for chain in chains_])
    return _hazard("halting-network-per-label", haste_, weights=weights, max_margin=_MAX_MARGIN)


_STACKED = "hidden_size", "training"
_rhc_agent = _agent("rhc", (*_STACKED, "lam", "exploration_decay", "reads_mask", "head_subsets"), _rhc)


def _rhc_or_earliests_chain(**attributes: Any) -> Record:
    """EARLIEST's chains, which have one label and no mask, had no bias of their own."""
    is_chain = "model_" in attributes and attributes["model_"].fields["n_labels"] == 1 and not attributes["reads_mask"]
    return _rhc_agent(**({"haste_": 0.0} | attributes if is_chain else attributes))


def _exported_policy(
    *, cost: Any, budget: Any, seed: Any, model_: Any, haste_: Any, per_label: Any, sharpness: Any, **network: Any
) -> Record:
    fields = {"per_label": per_label, "sharpness": sharpness, "max_margin": _MAX_MARGIN}
    policy = _hazard("exported-policy", haste_, network=_exported_network(**network), **fields)["policy_"]
    return record(
        "agent", policy=policy, policy_=policy, model=model_, model_=model_, cost=cost, budget=budget, seed=seed
    )


def _exported_network(*, layers: Any, actor: Any, trust: Any, recurrence: Any) -> Any:
    if not actor:
        return layers
    return record(
        "exported-actor", weights=actor, recurrence=recurrence, trust=trust, logit_scale=5.0, context_scale=0.1
    )


def _one_per_label(*, models: Any, n_features: Any, n_labels: Any, horizon: Any, state_size: Any) -> Record:
    return record("one-per-label", models=models)


def _encoder_decoder(*, encoder: Record, decoder_gates: Any, n_features: Any, n_labels: Any, horizon: Any) -> Record:
    return record("encoder-decoder", encoder=encoder, gates=decoder_gates, head=encoder.fields["head"])


def _classifier(
    *,
    agent_: Any,
    certificate_: Any,
    label_names_: Any,
    feature_names_: Any,
    schema_: Any,
    horizon_: Any,
    n_features_in_: Any,
    classes_: Any,
    **arguments: Any,
) -> Record:
    return record(
        "early-classifier",
        fitted_agent=agent_,
        certificate=certificate_,
        label_names=label_names_,
        feature_names=feature_names_,
        schema=schema_,
        classes=None,
        double_precision=False,
        n_jobs=-1,
        progress=None,
        ranges=None,
        lead=None,
        recall=None,
        false_alarm_rate=None,
        recording=None,
        **arguments,
    )


_rule = partial(_agent, "agent")

_AGENTS: dict[str, Callable[..., Record]] = {
    "early-classifier": _classifier,
    "certificate": same("certificate", exact=True),
    "one-per-label": _one_per_label,
    "encoder-decoder": _encoder_decoder,
    "agent:Auto": _agent("auto", ("model",), _auto),
    "agent:Fixed": _agent("fixed", ("model",), _fixed, ("fixed-step", {})),
    "agent:Threshold": _agent("threshold", ("model",), _threshold, ("confidence-threshold", {"per_label": False})),
    "agent:ThresholdPerLabel": _agent(
        "threshold-per-label", ("model",), _threshold, ("confidence-threshold", {"per_label": True})
    ),
    "agent:BackwardInduction": _rule(("model",), _backward_induction, ("backward-induction", {})),
    "agent:Economy": _rule(("model", "bins"), _economy, ("economy", {"bins": 20})),
    "agent:Mori": _rule(("model", "slopes"), _mori, ("mori", {"slopes": ()})),
    "agent:TEASER": _rule(("model",), _teaser, ("teaser", {"streaks": (1, 2, 3, 4, 5)})),
    "agent:ELECTS": _rule(("model",), _elects, ("elects", {})),
    "agent:Optimal": _agent("optimal", (), _optimal),
    "agent:RHC": _rhc_or_earliests_chain,
    "agent:LSTMBD": _agent("lstm-bd", _STACKED, _fixed),
    "agent:ELSTM": _agent("e-lstm", _STACKED, _threshold),
    "agent:Earliest": _agent("earliest", _STACKED, _earliest),
    "agent:LSTMCC": _agent("lstm-cc", _STACKED, _fixed),
    "agent:SB3Agent": same("sb3", reward=None),
    "agent:ExportedPolicy": _exported_policy,
}
MIGRATION = format1.MIGRATION | _AGENTS
