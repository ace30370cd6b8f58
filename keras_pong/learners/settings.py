"""The settings that learners share. They import no Keras, so that `--help` is fast."""

from typing import Annotated, Literal

from pydantic import Field

from keras_pong.config.fields import Count, Fraction, Positive, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.core.settings import FrameSettings, NetworkSettings

BackendName = Literal["tensorflow", "jax"]
NSteps = Annotated[PositiveCount, Field(le=1000)]


class RunSettings(Settings):
    """The run."""

    preset: str = "fast"
    """The values that all other settings start from."""
    seed: Count = 0
    """The same seed gives the same weights on the same machine."""
    steps: PositiveCount = 1
    """The budget (total timesteps), in agent decisions summed over parallel environments."""
    target: float | None = None
    """Stop early once an evaluation reaches this score or hit rate. Giving --steps drops it."""
    log_every: PositiveCount = 10_000
    """Steps between two rows of metrics.csv. A preset's value shrinks to a tenth of --steps."""
    evaluate_every: Count = 0
    """Steps between two evaluations during training. 0 evaluates only at the end."""
    evaluate_from: Fraction = 0.0
    """Pong only: skip those evaluations while the share of points won, or hit rate, is lower."""
    evaluation_episodes: Annotated[Count, Field(le=100_000)] | None = None
    """Episodes in each evaluation. None: 10 on Atari, 100 elsewhere. 0: no evaluation."""
    save_seconds: Annotated[float, Field(gt=0, le=3600)] = 45.0
    """Seconds between two checkpoints, which is about the most that a crash can lose."""
    tensorboard: bool = False
    """Also write the metrics as TensorBoard logs, into the run directory."""
    init_from: str | None = None
    """Start from the weights of this run directory or shipped agent, instead of random ones."""
    backend: BackendName = "tensorflow"
    """Keras's backend. jax needs the jax extra, or for an NVIDIA GPU the cuda extra."""
    eager: bool = False
    """Do not compile, so that print and breakpoint() show real values inside an update. Slow."""


class LearnerSettings(FrameSettings, NetworkSettings):
    """Learning."""

    gamma: Fraction = 0.99
    """The discount factor per step."""
    cut_at_rewards: bool = True
    """Treat each step with a nonzero reward as terminal, so that a return spans one point."""
    max_return: Positive | None = None
    """Reward scaling: shrink rewards until mean |reward| / (1 - gamma) is at most this."""
    replay_size: PositiveCount = 200_000
    """The replay buffer's capacity in steps: the paper's memory, the blog's history."""
    batch_size: Annotated[PositiveCount, Field(le=65_536)] = 48
    """The minibatch size: transitions in one gradient update."""
    warmup_steps: Count = 0
    """Steps collected before learning starts."""
    train_every: PositiveCount = 1
    """The training frequency: steps between two calls of train, summed over environments."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """Keras's optimizer."""
    learning_rate: Positive = 1e-3
    """The optimizer's initial step size."""
    optimizer_epsilon: Positive = 1e-8
    """The constant that keeps the optimizer's denominator above zero."""
    weight_decay: Fraction = 0.0
    """Each update shrinks the weights by this x learning rate (Loshchilov and Hutter, 2019)."""
    anneal_steps: Count = 0
    """Steps over which the learning rate decays linearly. 0 keeps it constant."""
    anneal_to: Fraction = 0.1
    """The final learning rate, as a fraction of the initial one."""


class ValueLearningSettings(Settings):
    """Q-values and the critic.

    A policy gradient uses the first two with `q_critic`, and the others with any `baseline`.
    """

    sync_every: PositiveCount = 100
    """The target update interval, in gradient updates. 1 is equivalent to no target network."""
    advantage_learning: Annotated[Fraction, Field(lt=1)] = 0.0
    """Lower each target by this fraction of its action's gap (Bellemare et al., 2016)."""
    priority_exponent: Fraction = 0.0
    """Prioritized replay: sample by |TD error| to this power (Schaul et al., 2016). 0: uniform."""
    importance_exponent: Fraction = 0.4
    """With --priority-exponent, the beta of the importance weights. 1 removes all sampling bias."""
