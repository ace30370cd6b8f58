"""Intervals and verdicts, against values calculated by hand."""

import pytest
from study_helpers import ARMS, CLAIM, MEASURE, make_fake_report, write_study

from keras_pong.studies.estimates import compute_estimate
from keras_pong.studies.study_file import load_study
from keras_pong.studies.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_RUN

HIGH, LOW = (0.9, 0.8, 0.85), (0.2, 0.25, 0.2)


def get_verdict(directory, claim=CLAIM, seeds=(1, 2, 3), quick=False, header="", **hit_rates):
    body = ARMS + MEASURE + "diverged = {}\n" + f"[quick]\nseeds = {list(seeds)}\n" + claim
    study = load_study(write_study(directory, body, seeds=seeds, header=header), quick)
    return make_fake_report(study, directory, **hit_rates).verdicts["A beats B"]


def test_student_t_interval():
    # The standard error is 1 / sqrt(3), and t for two degrees of freedom is 4.303.
    assert compute_estimate([1, 2, 3]).interval == pytest.approx((-0.484, 4.484), abs=1e-3)


def test_clopper_pearson_interval():
    interval = compute_estimate([0, 0, 0], is_binary=True).interval
    assert interval == pytest.approx((0, 1 - 0.025 ** (1 / 3)))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (HIGH, LOW, HOLDS),
        (LOW, HIGH, FAILS),
        ((0.9, 0.3, 0.25), LOW, INCONCLUSIVE),  # ahead on every seed, but by too varied a margin
        ((0.9, 0.95), LOW, INCONCLUSIVE),  # one seed is missing
        ((0.9, 0.95, None), LOW, INCONCLUSIVE),
        ((1, 1, 1), (0, 0, 0), INCONCLUSIVE),  # zero variance gives no interval
        ((0.9, 0.9, 0.88), (0.2, 0.2, 0.18), HOLDS),  # the same gap each time, far beyond the noise
        ((0.9, 0.6, 0.3), (0.8, 0.5, 0.2), INCONCLUSIVE),  # and here well within it
        ((None,) * 3, LOW, INCONCLUSIVE),  # it was run, and every seed diverged
        (HIGH, (), NOT_RUN),
    ],
)
def test_verdict(tmp_path, a, b, expected):
    assert get_verdict(tmp_path, a=a, b=b) == expected


def test_five_tied_seeds_are_conclusive(tmp_path):
    assert get_verdict(tmp_path, seeds=range(5), a=[1] * 5, b=[0] * 5) == HOLDS


def test_quick_mode_is_inconclusive(tmp_path):
    assert get_verdict(tmp_path, quick=True, a=HIGH, b=LOW) == INCONCLUSIVE


def test_claim_needs_preconditions_and_all_rules(tmp_path):
    assert (
        get_verdict(tmp_path, CLAIM + 'given = "b.hit_rate > 0.5"', a=HIGH, b=LOW) == INCONCLUSIVE
    )
    assert get_verdict(tmp_path, CLAIM + 'given = "a.hit_rate > 0.5"', a=HIGH, b=LOW) == HOLDS
    both = '[[claims]]\nclaim = "A beats B"\nrule = ["a.hit_rate > 0.5", "b.hit_rate > 0.5"]'
    assert get_verdict(tmp_path, both, a=HIGH, b=LOW) == FAILS


def test_diverged_is_a_proportion(tmp_path):
    claim = '[[claims]]\nclaim = "A beats B"\nrule = "a.diverged > 0.75"'
    assert get_verdict(tmp_path, claim, a=HIGH) == FAILS
    assert get_verdict(tmp_path, claim, a=[None] * 3) == INCONCLUSIVE


@pytest.mark.parametrize(
    ("gap", "margin", "expected"),
    [
        # The gaps are 0.01 apart, so the half-width is 4.303 * 0.01 / sqrt(3) = 0.0248.
        (0, 0.025, "no effect larger than 0.025"),
        (0, 0.024, INCONCLUSIVE),
        (0.01, 0.03, INCONCLUSIVE),
        (-0.01, 0.03, "no effect larger than 0.03 in the claimed direction"),
        (0.03, 0.1, HOLDS),
        (-0.03, 0.1, FAILS),
    ],
)
def test_equivalence_verdict(tmp_path, gap, margin, expected):
    rates = [0.5 + gap + offset for offset in (-0.01, 0, 0.01)]
    claim = f"{CLAIM}margin = {margin}"
    assert get_verdict(tmp_path, claim, a=rates, b=[0.5] * 3) == expected
    reversed_claim = claim.replace("a.hit_rate - b.hit_rate >", "b.hit_rate - a.hit_rate <")
    assert get_verdict(tmp_path, reversed_claim, a=rates, b=[0.5] * 3) == expected


def test_margin_needs_every_seed_and_ignores_earlier_ones(tmp_path):
    claim, rates = CLAIM + "margin = 0.025\n", (0.9, 0.49, 0.5, 0.51)
    options = {"seeds": (1, 2, 3, 4), "b": [0.5] * 4}
    assert get_verdict(tmp_path, claim, a=rates, **options) == INCONCLUSIVE
    assert get_verdict(tmp_path, claim, a=rates[1:], **options) == INCONCLUSIVE
    verdict = get_verdict(tmp_path, claim + "margin_from_seed = 2", a=rates, **options)
    assert verdict == "no effect larger than 0.025"


def test_interim_verdict_uses_only_the_planned_seeds(tmp_path):
    options = {"seeds": range(5), "b": (*LOW, 1, 1)}
    assert get_verdict(tmp_path, a=(*HIGH, 0), **options) == INCONCLUSIVE
    assert get_verdict(tmp_path, header="interim = [3]", a=(*HIGH, 0), **options) == HOLDS
    assert get_verdict(tmp_path, header="interim = [3]", a=(*HIGH, 0, 0), **options) == INCONCLUSIVE
