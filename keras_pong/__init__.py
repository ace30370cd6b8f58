"""Pong to learn deep reinforcement learning from.

Importing this registers the Gymnasium environment `KerasPong/Pong-v0`, and ale-py's Atari games.
Keras is imported only when something needs a network.
"""

from typing import TYPE_CHECKING, Any

from keras_pong.interrupts import exit_on_interrupt
from keras_pong.version import __version__

with exit_on_interrupt():
    import pkgutil

    import ale_py
    import gymnasium

    from keras_pong.api import evaluate, export, load_agent, plot, resume, study, train
    from keras_pong.backend import start_backend
    from keras_pong.errors import PongError
    from keras_pong.learners.dqn.settings import DQNConfig
    from keras_pong.learners.policy_gradient.settings import PGConfig

if TYPE_CHECKING:
    from keras_pong.learners.base import Learner
    from keras_pong.learners.dqn.learner import DQN
    from keras_pong.learners.policy_gradient.learner import PolicyGradient

__all__ = [
    "DQN",
    "DQNConfig",
    "Learner",
    "PGConfig",
    "PolicyGradient",
    "PongError",
    "__version__",
    "evaluate",
    "export",
    "load_agent",
    "plot",
    "resume",
    "study",
    "train",
]
_LEARNER_MODULES = {
    "Learner": "base",
    "DQN": "dqn.learner",
    "PolicyGradient": "policy_gradient.learner",
}

gymnasium.register_envs(ale_py)
gymnasium.register("KerasPong/Pong-v0", "keras_pong.envs.simulator.gymnasium_env:PongEnv")


def __getattr__(name: str) -> Any:
    """The learner classes, which import Keras."""
    if name not in _LEARNER_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    start_backend()
    return pkgutil.resolve_name(f"keras_pong.learners.{_LEARNER_MODULES[name]}:{name}")
