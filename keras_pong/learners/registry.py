"""`LearnerSpec`: everything that the rest of the package knows about a learner."""

from __future__ import annotations  # Keras is not imported with this module

import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_pong.config.metrics import Metric
from keras_pong.config.settings import Settings
from keras_pong.learners.dqn.settings import DQNConfig, DQNSettings
from keras_pong.learners.policy_gradient.settings import PGConfig, PGSettings
from keras_pong.learners.run_config import RunConfig

if TYPE_CHECKING:
    from keras_pong.learners.base import Learner

_SHARED_METRICS = {
    "loss": Metric("Loss"),
    "td_error": Metric("Absolute TD error"),
    "dead_units": Metric("Share of ReLUs that are dead", is_fraction=True),
}


class LearnerSpec(NamedTuple):
    title: str
    config_class: type[RunConfig]  # which holds the learner's name and presets
    settings_class: type[Settings]  # the settings that only this learner has
    class_path: str  # imported on demand, because it loads Keras
    faithful_preset: str
    metrics: Mapping[str, Metric]
    progress_metrics: tuple[str, ...]  # shown on the progress line, and drawn for a reference run
    outputs_logits: bool  # otherwise the model's first output holds Q-values
    reference_runs: Mapping[str, str]  # for a preset, the file in reference/ with our runs of it
    # From a config, the flags to try if its policy is stuck. None if this learner cannot be stuck.
    suggest_stuck_remedy: Callable[[Any], str] | None = None

    @property
    def name(self) -> str:
        return self.config_class.learner

    def load_class(self) -> type[Learner]:
        return pkgutil.resolve_name(self.class_path)


def _suggest_pg_remedy(config: PGConfig) -> str:
    return "a lower --learning-rate" if config.ratio_clip else "--ratio-clip 0.5"


_SPECS = (
    LearnerSpec(
        title="a DQN",
        config_class=DQNConfig,
        settings_class=DQNSettings,
        class_path="keras_pong.learners.dqn.learner:DQN",
        faithful_preset="paper",
        metrics={
            **_SHARED_METRICS,
            "max_q": Metric("Highest Q-value"),
            "epsilon": Metric("Epsilon", is_fraction=True),
        },
        progress_metrics=(),
        outputs_logits=False,
        reference_runs={},
    ),
    LearnerSpec(
        title="a policy gradient",
        config_class=PGConfig,
        settings_class=PGSettings,
        class_path="keras_pong.learners.policy_gradient.learner:PolicyGradient",
        faithful_preset="blog",
        metrics={
            **_SHARED_METRICS,
            "entropy": Metric("Entropy (nats)"),
            "noise": Metric("Exploration noise"),
        },
        progress_metrics=("entropy",),
        outputs_logits=True,
        reference_runs={"blog": "blog_reference.csv"},
        suggest_stuck_remedy=_suggest_pg_remedy,
    ),
)
LEARNER_SPECS = {spec.name: spec for spec in _SPECS}


def get_learner_spec(config: RunConfig | type[RunConfig]) -> LearnerSpec:
    """For a custom learner, the spec of the built-in one whose settings it uses."""
    return LEARNER_SPECS[config.learner]
