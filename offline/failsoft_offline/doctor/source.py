"""Checks the offline source for nulls and infinities, which make lookups empty."""

from collections.abc import Collection, Iterator

import numpy as np

from failsoft_offline.doctor.findings import Finding
from failsoft_offline.doctor.samples import NEARLY_ALL, Sample


def check_source(sample: Sample, nullable: Collection[str]) -> Iterator[Finding]:
    """`nullable` are the features whose nulls go to the model."""
    name = sample.view.name
    if sample.infinite.any():
        text = f"{sample.share(sample.infinite)} have an infinite value. Correct the source."
        yield Finding(name, "wrong", text)
    required = np.array([[feature.name not in nullable] for feature in sample.view.features])
    if (nulls := sample.values.missing() & required).any():
        text = (
            f"The offline source has no value of {sample.named(nulls)} in {sample.share(nulls)}. "
            "The model expects one, so those lookups are `null`. Check what fills the source."
        )
        yield Finding(name, "wrong" if nulls.any(axis=0).mean() >= NEARLY_ALL else "note", text)
