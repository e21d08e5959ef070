"""One function for each kind of step, which adds its arithmetic to a graph.

Importing a module registers its steps.
"""

from failsoft.model.compile.steps import (  # noqa: F401
    calibration,
    composite,
    encoders,
    lightgbm,
    linear,
    numeric,
    reduced,
    sklearn_trees,
    xgboost,
)
