import numpy as np
import pytest

from failsoft_offline.evaluation.chance import chance_roc_auc
from failsoft_offline.evaluation.metrics import roc_auc


def beats_chance(seed, count, signal):
    """Each customer has about the same score and habit in all six months."""
    random = np.random.default_rng(seed)
    customers, months = np.tile(np.arange(count), 6), np.repeat(np.arange(6), count)
    habit, noise = random.normal(size=(2, count))[:, customers]
    labels = habit + 0.3 * random.normal(size=len(habit)) > 0.8
    scores = signal * habit + noise
    return roc_auc(labels, scores, months) > chance_roc_auc(labels, scores, months, customers)


@pytest.mark.parametrize("count", [20, 300])
def test_noise_seldom_passes_although_customers_recur(count):
    assert sum(beats_chance(seed, count, signal=0) for seed in range(200)) <= 10


def test_a_weak_signal_passes_among_many_customers():
    assert all(beats_chance(seed, 3000, signal=0.2) for seed in range(10))


def test_one_lucky_buyer_is_not_enough():
    labels, scores, months = np.arange(100) == 99, np.arange(100), np.zeros(100)
    assert roc_auc(labels, scores, months) == 1 < chance_roc_auc(labels, scores, months, scores)
