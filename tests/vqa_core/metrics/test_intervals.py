"""Intervals against their references, and their coverage in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from vqa_core.metrics.intervals import difference_interval, score_interval
from vqa_core.metrics.means import standard_error

TRIALS = 500


def photos_of(rng, count, size):
    """Each question's photo. Without a `size`, photos have from one question to dozens."""
    return np.repeat(np.arange(count), size or rng.geometric(1 / 8, count))


def draws(rng, photos, together):
    """A uniform number for each question. With probability `together`, it is the one of the question's photo."""
    shared = rng.random(photos.max() + 1)[photos]
    return np.where(rng.random(len(photos)) < together, shared, rng.random(len(photos)))


def coverage(count, size, together, fixed, broken=None, trials=TRIALS):
    """How often the interval holds the truth: a score of `fixed`, or a difference of `fixed - broken`."""
    rng = np.random.default_rng(0)
    truth = 100 * (fixed - (broken or 0))
    held = 0
    for _ in range(trials):
        photos = photos_of(rng, count, size)
        numbers = draws(rng, photos, together)
        if broken is None:
            low, high = score_interval(numbers < fixed, photos.tolist())
        else:
            low, high = difference_interval(1.0 * (numbers < fixed) - (numbers > 1 - broken), photos.tolist())
        held += low <= truth <= high
    return held / trials


@pytest.mark.parametrize("count", [2, 4, 6, 12])
@pytest.mark.parametrize(("size", "together"), [(1, 0), (8, 0.5), (None, 1)])
def test_intervals_hold_with_few_photos(count, size, together):
    for rates in ([0.5], [0.9], [0.05, 0], [0.2, 0.1]):
        assert coverage(count, size, together, *rates) >= 0.93


@pytest.mark.parametrize("rates", [[0.9], [0.1, 0]])
def test_a_rare_outcome_in_whole_photos_of_uneven_size_is_the_hardest_case(rates):
    assert min(coverage(40, None, together, *rates) for together in (0.8, 1)) >= 0.85


@pytest.mark.parametrize("rates", [[0.6], [0.15, 0.1]])
def test_with_many_photos_they_are_no_wider_than_they_need_be(rates):
    assert 0.92 <= coverage(200, None, 0.5, *rates) <= 0.975


def test_with_many_photos_they_are_the_normal_ones():
    rng = np.random.default_rng(0)
    photos = photos_of(rng, 400, 30)
    numbers = draws(rng, photos, 0.3)
    changes = 1.0 * (numbers < 0.1) - (numbers > 0.95)
    for values, interval in ((1.0 * (numbers < 0.6), score_interval), (changes, difference_interval)):
        low, high = interval(values, photos)
        assert (high - low) / 2 == pytest.approx(1.96 * standard_error(values, photos), rel=0.03)


def test_where_all_answers_are_alike_each_photo_counts_once():
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 4)) - 1
    bound = 100 * stats.binomtest(0, 5).proportion_ci(level, "wilson").high
    photos = list("abcde") * 6
    assert score_interval([0] * 30, photos) == pytest.approx((0, bound), abs=1e-9)
    assert score_interval([1] * 30, photos) == pytest.approx((100 - bound, 100))
    assert difference_interval([0] * 30, photos) == pytest.approx((-bound, bound))


def test_one_photo_or_a_score_that_is_no_share_has_no_interval():
    assert score_interval([0, 1], "aa") is difference_interval([0, 1], "aa") is None
    assert score_interval([0, 1.5], "ab") is score_interval([], []) is None


def test_gains_on_most_photos_with_no_loss_are_a_clear_difference():
    photos = np.repeat(np.arange(29), 28)
    changes = np.zeros(len(photos))
    changes[::19] = 1
    assert difference_interval(changes, photos)[0] > 0
