"""From one value per run to a mean and its confidence interval."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from keras_pong.studies import factorial
from keras_pong.studies.quantities import get_quantity
from keras_pong.studies.rules import Term
from keras_pong.studies.study import Study

CONFIDENCE = 0.95
MIN_TIED_SEED_COUNT = 5  # five on one side of the median happen by chance 1 time in 32
MIN_ERROR = 1e-12  # a smaller spread is rounding
type ValueGetter = Callable[[str, str], dict[int, float]]  # from an arm and a measure, by seed


class Estimate(NamedTuple):
    seed_count: int
    mean: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        mean = _format_number(self.mean)
        if self.interval is None or self.interval[0] == self.interval[1]:
            return f"{mean} ({'one seed' if self.seed_count == 1 else 'every seed'})"
        return f"{mean} [{', '.join(map(_format_number, self.interval))}]"


def compute_estimate(
    values: Sequence[float], is_binary: bool = False, tied_error: float = 0
) -> Estimate:
    """Student's t, because a bootstrap of three to five seeds is far too narrow.

    `tied_error` is the standard error to use if a few values are all equal.
    """
    count, mean = len(values), float(np.mean(values))
    if is_binary:
        interval = stats.binomtest(round(sum(values)), count).proportion_ci(CONFIDENCE)
        return Estimate(count, mean, (float(interval.low), float(interval.high)))
    is_tied = np.ptp(values) < MIN_ERROR
    if is_tied and count >= MIN_TIED_SEED_COUNT:
        return Estimate(count, mean, (mean, mean))
    if (error := tied_error if is_tied else stats.sem(values)) < MIN_ERROR:
        return Estimate(count, mean, None)
    low, high = stats.t.interval(CONFIDENCE, count - 1, mean, error)
    return Estimate(count, mean, (float(low), float(high)))


def compute_factorial_estimate(values: np.ndarray) -> Estimate:
    """The sum of the arms' means, from the weighted `values` (A, N) of independent runs.

    Its variance is the sum of theirs. The degrees of freedom are Welch and Satterthwaite's, which
    reach A(N - 1) if the arms vary equally.
    """
    seed_count, total = values.shape[1], float(values.mean(axis=1).sum())
    mean = total if abs(total) > MIN_ERROR else 0.0  # equal counts cancel only up to rounding
    variances = stats.sem(values, axis=1) ** 2 if seed_count > 1 else np.zeros(1)
    if (error := np.sqrt(variances.sum())) < MIN_ERROR:
        return compute_estimate([mean] * seed_count)
    degrees_of_freedom = (seed_count - 1) * variances.sum() ** 2 / (variances**2).sum()
    low, high = stats.t.interval(CONFIDENCE, degrees_of_freedom, mean, error)
    return Estimate(seed_count, mean, (float(low), float(high)))


def estimate_terms(
    terms: Sequence[Term], study: Study, get_values: ValueGetter, seeds: Sequence[int]
) -> Estimate | None:
    """The sum of `terms`, over those of `seeds` for which every term has a value."""
    weights = get_weights(terms, study)
    columns = [get_values(arm, measure) for arm, measure in weights]
    if not (seeds := [seed for seed in seeds if all(seed in column for column in columns)]):
        return None
    values = np.array([[column[seed] for seed in seeds] for column in columns])
    is_single_term = len(terms) == 1 and terms[0].factor == 1
    if is_single_term and get_quantity(study.measures[terms[0].measure].quantity).is_binary:
        estimate = compute_estimate(values.ravel().tolist(), is_binary=True)
        return estimate._replace(seed_count=len(seeds))
    weighted = np.array(list(weights.values()))[:, None] * values
    if study.levels:  # the measures of one run are not independent, so they are summed first
        arms = np.array([arm for arm, _ in weights])
        totals = [weighted[arms == arm].sum(axis=0) for arm in np.unique(arms)]
        return compute_factorial_estimate(np.array(totals))
    # Coarse measures can differ by the same amount in each seed by chance, while the arms vary.
    unpaired_error = np.linalg.norm(stats.sem(weighted, axis=1)) if len(seeds) > 1 else 0
    return compute_estimate(weighted.sum(axis=0).tolist(), tied_error=float(unpaired_error))


def get_weights(terms: Sequence[Term], study: Study) -> dict[tuple[str, str], float]:
    """The coefficient of each arm and measure. A factorial's level is the mean of its arms."""
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for term in terms:
        arms = factorial.match_arms(term.arm, study.arms) if study.levels else [term.arm]
        for arm in arms:
            weights[arm, term.measure] += term.factor / len(arms)
    return weights


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
