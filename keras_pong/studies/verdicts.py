"""From the intervals of a claim's rules to its verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from keras_pong.studies.estimates import Estimate, ValueGetter, estimate_terms, get_weights
from keras_pong.studies.rules import Rule
from keras_pong.studies.study import Claim, Study

HOLDS, FAILS = "holds", "doesn't hold"
INCONCLUSIVE, NOT_RUN = "inconclusive at this budget", "not run"
NO_EFFECT = "no effect larger than {margin}"
NO_CLAIMED_EFFECT = NO_EFFECT + " in the claimed direction"


class ClaimResult(NamedTuple):
    verdict: str
    evidence: list[str]


def evaluate_claim(
    claim: Claim, study: Study, get_values: ValueGetter, trained_arms: set[str]
) -> ClaimResult:
    """`trained_arms` have a finished run, which has no value if it diverged."""
    rules = *claim.rules, *claim.preconditions
    # A verdict at any other number of seeds would allow optional stopping.
    seeds = select_seeds(claim, study, get_values)
    results, evidence = [], []
    for number, rule in enumerate(rules):
        estimate = estimate_terms(rule.terms, study, get_values, seeds)
        is_complete = estimate and estimate.seed_count == len(seeds) and not study.is_quick
        results.append(_evaluate_rule(rule, estimate) if estimate and is_complete else None)
        prefix = "given " if number >= len(claim.rules) else ""
        evidence.append(f"{prefix}`{rule}`{_describe_estimate(estimate, len(study.seeds))}")
    rule_results, precondition_results = results[: len(claim.rules)], results[len(claim.rules) :]
    verdict = HOLDS if all(rule_results) else FAILS if False in rule_results else INCONCLUSIVE
    if claim.margin:
        unseen_seeds = [seed for seed in seeds if seed >= claim.margin_from_seed]
        estimate = estimate_terms(claim.rules[0].terms, study, get_values, unseen_seeds)
        evidence.append(f"margin {claim.margin:g}")
        if claim.margin_from_seed:
            description = _describe_estimate(estimate, len(unseen_seeds))
            evidence[-1] += f", from seed {claim.margin_from_seed}{description}"
        is_complete = estimate and estimate.seed_count == len(unseen_seeds) and not study.is_quick
        if verdict == INCONCLUSIVE and estimate and is_complete:
            verdict = _evaluate_margin(claim.rules[0], claim.margin, estimate)
    arm_sets = ({arm for arm, _ in get_weights(rule.terms, study)} for rule in claim.rules)
    if not any(arms <= trained_arms for arms in arm_sets):
        return ClaimResult(NOT_RUN, evidence)
    return ClaimResult(verdict if all(precondition_results) else INCONCLUSIVE, evidence)


def select_seeds(claim: Claim, study: Study, get_values: ValueGetter) -> Sequence[int]:
    """The seeds of the largest planned analysis for which `claim` has every value, or else all."""
    columns = [get_values(arm, measure) for arm, measure in get_weights(claim.terms, study)]
    for count in sorted({*study.interim_counts, len(study.seeds)}, reverse=True):
        if all(seed in column for column in columns for seed in study.seeds[:count]):
            return study.seeds[:count]
    return study.seeds


def _describe_estimate(estimate: Estimate | None, seed_count: int) -> str:
    if estimate is None:
        return ""
    is_partial = estimate.seed_count < seed_count
    return f": {estimate}" + f", {estimate.seed_count} of {seed_count} seeds" * is_partial


def _evaluate_rule(rule: Rule, estimate: Estimate) -> bool | None:
    """Whether the rule is met, or None if the interval contains the threshold."""
    if estimate.interval is None or estimate.seed_count < 2:
        return None
    is_met = [
        end > rule.threshold if rule.is_greater else end < rule.threshold
        for end in estimate.interval
    ]
    return is_met[0] if is_met[0] == is_met[1] else None


def _evaluate_margin(rule: Rule, margin: float, estimate: Estimate) -> str:
    """An equivalence test: two one-sided tests, at the ends of the interval."""
    is_below = _evaluate_rule(rule._replace(is_greater=False, threshold=margin), estimate)
    is_above = _evaluate_rule(rule._replace(is_greater=True, threshold=-margin), estimate)
    if not (is_below if rule.is_greater else is_above):
        return INCONCLUSIVE
    return (NO_EFFECT if is_below and is_above else NO_CLAIMED_EFFECT).format(margin=f"{margin:g}")
