"""A factorial design: a grid, or a regular fraction of it, in which every run informs every factor.

See Box, Hunter and Hunter (2005), "Statistics for Experimenters", chapters 5 and 6.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from keras_pong.errors import PongError
from keras_pong.studies.tables import check_known

type Levels = Mapping[str, Sequence[str]]  # by factor, such as "gamma=0.9"; the baseline is first


def select_fraction(levels: Levels, generators: Mapping[str, Sequence[str]]) -> list[str]:
    """The names of the arms that satisfy every generator.

    A generated factor has its second level where an odd number of its generator's factors have
    theirs. The arm with every baseline level is therefore always in the fraction.
    """
    basic_factors = [factor for factor in levels if factor not in generators]
    for factor, word in generators.items():
        check_known("factor", factor, levels)
        for name in word:
            check_known("basic factor", name, basic_factors)
        for name in (name for name in (factor, *word) if len(levels[name]) != 2):
            raise PongError(f"{name} must have exactly 2 levels, not {len(levels[name])}")
        is_repeated = sum(set(word) == set(other) for other in generators.values()) > 1
        if len(set(word)) < max(len(word), 2) or is_repeated:
            raise PongError(
                f"{factor} needs 2 or more distinct factors, and not those of another generator; "
                "otherwise two main effects are aliased"
            )
    names = []
    for point in itertools.product(*(range(len(levels[factor])) for factor in basic_factors)):
        indices = dict(zip(basic_factors, point, strict=True))
        for factor, word in generators.items():
            indices[factor] = sum(indices[name] for name in word) % 2
        names.append("/".join(levels[factor][indices[factor]] for factor in levels))
    return names


def match_arms(selector: str, arm_names: Iterable[str]) -> list[str]:
    """The arms that have every level in `selector`, such as "centre=off/gamma=0.9"."""
    expected = split_levels(selector)
    return [name for name in arm_names if expected <= split_levels(name)]


def split_levels(name: str) -> set[str]:
    return set(re.split(r"/(?=\w+=)", name))  # a value, such as ALE/Pong-v5, may have a slash
