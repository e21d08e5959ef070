import os
import warnings
from contextlib import suppress

import numpy as np
import pytest

from failsoft.model.predictor import Predictor
from failsoft.model.uncompiled import lack_a_score, run_pipeline
from tests.service.compile.random_pipelines import random_pipeline, random_values

SEEDS = range(int(os.environ.get("RANDOM_PIPELINES", 60)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_is_compiled_and_gives_its_own_scores(seed):
    drawn = random_pipeline(seed)
    predictor = Predictor.of(drawn.pipeline, drawn.manifest)
    assert predictor.obstacle is None
    values = random_values(drawn.manifest, 200, seed + 1, surprises=0.03)
    ours = predictor.predict_compiled(values)
    is_left = lack_a_score(ours)
    with warnings.catch_warnings(action="ignore"):
        theirs = run_pipeline(drawn.pipeline, drawn.manifest, values.take(np.flatnonzero(~is_left)))
        assert ours[~is_left] == pytest.approx(theirs, rel=drawn.tolerance, abs=drawn.tolerance)
        # It leaves only rows that the pipeline has no score for.
        for row in np.flatnonzero(is_left)[:4]:
            with suppress(ValueError, TypeError):
                own = run_pipeline(drawn.pipeline, drawn.manifest, values.take([row]))
                assert lack_a_score(own).all()
