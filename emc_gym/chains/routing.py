"""Which of `sample_weight` and `groups` a base model's `fit` is given."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

Metadata = dict[str, np.ndarray]
"""`sample_weight` and `groups`, if given."""


def fit_arguments(model: Any, metadata: Metadata, is_final: bool = True) -> Metadata:
    """The keywords of `model.fit`. Weights always reach the final model, which must not ignore them silently."""
    if not metadata:
        return {}
    router = get_routing_for_object(model) if get_config()["enable_metadata_routing"] else None
    if isinstance(router, MetadataRouter):
        accepted = set(router.consumes("fit", metadata))
    elif isinstance(model, Pipeline):
        return _pipeline_arguments(model, metadata, is_final)
    else:
        accepted = {name for name in metadata if has_fit_parameter(model, name)}
        if isinstance(model, GridSearchCV | RandomizedSearchCV):
            accepted |= get_routing_for_object(model.cv).consumes("split", metadata)  # A search over grouped folds.
    if is_final:
        accepted.add("sample_weight")
    return {name: values for name, values in metadata.items() if name in accepted}


def _pipeline_arguments(pipeline: Pipeline, metadata: Metadata, is_final: bool) -> Metadata:
    arguments = {}
    for step_name, step in pipeline.steps:
        if not hasattr(step, "fit"):  # "passthrough"
            continue
        for name, values in fit_arguments(step, metadata, is_final and step is pipeline[-1]).items():
            arguments[f"{step_name}__{name}"] = values
    return arguments
