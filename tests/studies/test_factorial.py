"""Factorial designs and their effects, against values calculated by hand."""

import io
import itertools
from collections import Counter

import pytest
from study_helpers import MEASURE, make_fake_report, write_study

import keras_pong
from keras_pong import PongError
from keras_pong.studies import factorial, pages
from keras_pong.studies.study_file import load_study

FACTORS = "[factors]\ngamma = [0.9, 0.5]\ndouble = [false, true]\ndueling = [false, true]\n"
HALF_FRACTION = FACTORS + '[generators]\ndueling = ["gamma", "double"]\n'
# Each arm's two runs are 0.1 from their mean, so each mean has a standard error of 0.1.
HIT_RATES = {
    "gamma=0.9/double=off/dueling=off": (0.7, 0.9),
    "gamma=0.9/double=on/dueling=on": (0.9, 0.7),
    "gamma=0.5/double=off/dueling=on": (0.1, 0.3),
    "gamma=0.5/double=on/dueling=off": (0.5, 0.3),
}


def make_report(directory, rule="gamma=0.9.hit_rate - gamma=0.5.hit_rate > 0", rates=HIT_RATES):
    body = f'{HALF_FRACTION}{MEASURE}diverged = {{}}\n[[claims]]\nclaim = "A"\nrule = "{rule}"'
    study = load_study(write_study(directory, body, seeds=(1, 2)))
    return make_fake_report(study, directory, **rates)


def get_evidence(report):
    return report.evaluate_claim(report.study.claims[0]).evidence[0].partition(": ")[2]


def test_half_fraction(tmp_path):
    arms = make_report(tmp_path).study.arms
    assert list(arms) == list(HIT_RATES)
    config = arms["gamma=0.5/double=off/dueling=on"].config
    assert (config.gamma, config.double, config.dueling) == (0.5, False, True)


def test_main_effects(tmp_path):
    # The standard error is sqrt(4 * 0.05 ** 2) = 0.1, and t for four degrees of freedom is 2.776.
    report = make_report(tmp_path)
    effects = report.estimate_effects("hit_rate")
    assert [effect.level for effect in effects] == ["gamma=0.5", "double=on", "dueling=on"]
    assert [effect.estimate.mean for effect in effects] == pytest.approx([-0.5, 0.1, -0.1])
    assert effects[0].estimate.interval == pytest.approx((-0.7776, -0.2224), abs=1e-4)
    assert report.verdicts == {"A": "holds"}
    assert "| hit_rate | gamma=0.5 | gamma=0.9 | -0.5 [-0.778, -0.222] |" in pages.format_page(
        report
    )


def test_conditional_effect_with_unequal_variances(tmp_path):
    # The variances of the means are 0.01 and 0.04, which gives 0.05 ** 2 / 0.0017 = 1.47 degrees
    # of freedom. For those t is 6.19, and the half-width is 6.19 * sqrt(0.05) = 1.38.
    rates = HIT_RATES | {"gamma=0.5/double=on/dueling=off": (0.6, 0.2)}
    rule = "double=on/gamma=0.9.hit_rate - double=on/gamma=0.5.hit_rate > 0"
    assert get_evidence(make_report(tmp_path, rule, rates)).startswith("0.4 [-0.98")


def test_binary_level_counts_every_run(tmp_path):
    # Clopper-Pearson for none of four: 1 - 0.025 ** (1 / 4).
    assert get_evidence(make_report(tmp_path, "double=on.diverged > 0.75")) == "0 [0, 0.602]"


def test_incomplete_seed_is_omitted(tmp_path):
    report = make_report(tmp_path, rates=HIT_RATES | {"gamma=0.5/double=on/dueling=off": (0.5,)})
    assert get_evidence(report) == "0.5 (one seed), 1 of 2 seeds"
    assert report.verdicts == {"A": "inconclusive at this budget"}


def test_runs_have_distinct_seeds(tmp_path, fake_jobs):
    path = write_study(tmp_path, HALF_FRACTION + MEASURE, seeds=(1, 2))
    keras_pong.study(path)
    records = keras_pong.study(path, redraw=True).get_records()
    assert [r.config.seed for r in records] == [1000, 1001, 1002, 1003, 2000, 2001, 2002, 2003]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (FACTORS + "[arms.a]", "cannot be combined"),
        ("[factors]\ngamma = [0.9]", "at least 2 levels"),
        (FACTORS + '[generators]\ndueling = ["gamma"]', "aliased"),
        (FACTORS + '[generators]\ndueling = ["gamma", "dueling"]', "unknown basic factor"),
        (HALF_FRACTION.replace("0.5]", "0.5, 0.1]"), "gamma must have exactly 2 levels"),
        (
            f'{FACTORS}{MEASURE}[[claims]]\nclaim = "A"\nrule = "gamma=0.8.hit_rate > 0"',
            "unknown level 'gamma=0.8'",
        ),
        (
            f'{FACTORS}{MEASURE}[[claims]]\nclaim = "A"\nrule = "double=on/double=off.hit_rate>0"',
            "no arm of the design",
        ),
    ],
)
def test_invalid_design(tmp_path, body, cause):
    with pytest.raises(PongError, match=cause):
        load_study(write_study(tmp_path, body))


def test_blog_tricks_has_resolution_four():
    """Every three factors have each combination of their levels equally often."""
    study = load_study("blog-tricks", import_code=False)
    assert set(next(iter(study.arms.values())).config.departures()) == {
        *("steps", "log_every", "evaluate_every", "evaluation_episodes")
    }
    for factors in itertools.combinations(study.levels.values(), 3):
        selectors = map("/".join, itertools.product(*factors))
        assert len(Counter(len(factorial.match_arms(s, study.arms)) for s in selectors)) == 1


@pytest.mark.slow
def test_figure_shows_effects(tmp_path):
    figure = make_report(tmp_path).figure()
    figure.savefig(io.BytesIO())
    dots = [line for line in figure.axes[0].lines if line.get_label() == "Main effect"]
    assert [dot.get_xdata()[0] for dot in dots] == pytest.approx([-0.5, 0.1, -0.1])
