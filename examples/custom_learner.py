"""Three learners of your own, from one overridden method to a new algorithm.

    python train_dqn.py --learner examples/custom_learner.py:DoubleDQN
    python train_dqn.py --learner examples/custom_learner.py:AdvantageLearning --gap-weight 0.3
    python train_dqn.py --learner examples/custom_learner.py:SoftQLearning --env CartPole-v1

Inside `compute_targets` and `compute_loss`, `batch` holds tensors, so use `keras.ops`. Add --eager
to see their values with `print` or `breakpoint()`.
"""

from typing import Any

import keras
import numpy as np
from keras import ops
from pydantic import Field

import keras_pong
from keras_pong.core import distributions, losses
from keras_pong.core.losses import Tensor
from keras_pong.core.replay import ReplayBatch


# 1. Override one method.
class DoubleDQN(keras_pong.DQN):
    """The online network selects the next action, and the target network evaluates it."""

    def compute_targets(self, batch: ReplayBatch) -> Tensor:
        next_actions = ops.argmax(self.model(batch.next_observations), axis=1)
        next_q_values = self.target_network(batch.next_observations)
        return batch.returns + batch.discounts * losses.gather_actions(next_q_values, next_actions)


# 2. Add a setting, which becomes a flag, and a metric, which becomes a column of metrics.csv.
class AdvantageLearningConfig(keras_pong.DQNConfig):
    gap_weight: float = Field(0.5, ge=0, lt=1)
    """The fraction of the action gap that is subtracted from each target."""


class AdvantageLearning(keras_pong.DQN):
    """Lowers the targets of non-greedy actions, which widens the gap (Bellemare et al., 2016)."""

    config_class = AdvantageLearningConfig
    config: AdvantageLearningConfig

    def compute_targets(self, batch: ReplayBatch) -> Tensor:
        return super().compute_targets(batch) - self.config.gap_weight * self.compute_gaps(batch)

    def compute_loss(self, batch: ReplayBatch) -> tuple[Tensor, dict[str, Tensor]]:
        loss, metrics = super().compute_loss(batch)
        return loss, metrics | {"action_gap": self.compute_gaps(batch)}

    def compute_gaps(self, batch: ReplayBatch) -> Tensor:
        """max_b Q(s, b) - Q(s, a), of shape (B,)."""
        q_values = self.target_network(batch.observations)
        return ops.max(q_values, axis=1) - losses.gather_actions(q_values, batch.actions)


# 3. Write a new algorithm: `act` and `compute_loss`. Your own attributes are checkpointed.
class SoftQConfig(keras_pong.DQNConfig):
    temperature: float = Field(0.05, gt=0)
    """The entropy coefficient, which also sets how much the Boltzmann policy explores."""


class SoftQLearning(keras_pong.Learner):
    """Q-learning with a log-sum-exp in place of the maximum (Haarnoja et al., 2017)."""

    config_class = SoftQConfig

    def __init__(self, config: Any, model: keras.Model, rng: np.random.Generator) -> None:
        super().__init__(config, model, rng)
        self.target_network = keras.models.clone_model(model)
        self.target_network.set_weights(model.get_weights())

    def act(self, observations: np.ndarray) -> np.ndarray:
        [q_values] = self.predict(observations)
        policy = distributions.compute_softmax(q_values / self.config.temperature)
        return distributions.sample_categorical(policy, self.rng)

    def train(self) -> None:
        super().train()  # samples a batch, and takes one gradient step on compute_loss
        if self.update_count % self.config.sync_every == 0:
            self.target_network.set_weights(self.model.get_weights())

    def compute_loss(self, batch: ReplayBatch) -> tuple[Tensor, dict[str, Tensor]]:
        temperature = self.config.temperature
        next_q_values = self.target_network(batch.next_observations)
        next_values = temperature * ops.logsumexp(next_q_values / temperature, axis=1)
        targets = ops.stop_gradient(batch.returns + batch.discounts * next_values)
        q_values = self.model(batch.observations, training=True)
        td_errors = losses.gather_actions(q_values, batch.actions) - targets
        return ops.mean(ops.square(td_errors)), {"soft_value": next_values}


if __name__ == "__main__":
    result = keras_pong.train(AdvantageLearningConfig(gap_weight=0.3), learner=AdvantageLearning)
    print(result.evaluation)
    keras_pong.plot(result.folder, metric=["hit_rate", "action_gap"], out=result.folder / "gap.png")
