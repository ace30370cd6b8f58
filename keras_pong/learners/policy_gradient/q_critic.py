"""A critic of action values, trained by Q-learning.

A state-value critic takes the advantage from one sampled return, which is noisy. Action values
average many returns, and Q-learning is off-policy, so they can be learnt from a long history.
O'Donoghue et al. (2017) combine the two methods too, but derive Q from the policy's logits.
"""

import keras
from keras import ops

from keras_pong import backend
from keras_pong.core import losses
from keras_pong.core.losses import Tensor
from keras_pong.core.replay import ReplayBatch
from keras_pong.errors import SettingError
from keras_pong.learners.policy_gradient.settings import PGConfig
from keras_pong.learners.target_network import build_target_network


class QCritic:
    """`model` outputs logits and Q-values, both (B, A)."""

    def __init__(self, config: PGConfig, model: keras.Model) -> None:
        shapes = [output.shape[1:] for output in model.outputs]
        if shapes != [shapes[0]] * 2:
            template = (
                "{field} needs a model that outputs logits and Q-values of equal shape, but "
                "build_model gave {shapes}; disable it for a state-value head"
            )
            raise SettingError("q_critic", True, template, shapes=shapes)
        self.config, self.model = config, model
        self.target_network, self.update_target_network = build_target_network(model, config.eager)
        self.compute_targets_and_advantages = backend.compile_function(
            self._compute_targets_and_advantages,
            lambda: [*model.variables, *self.target_network.variables],
            config.eager,
            sequential=True,
        )

    def _compute_targets_and_advantages(self, batch: ReplayBatch) -> tuple[Tensor, Tensor]:
        """The TD targets, and the advantages Q(s, a) - sum_b pi(b|s) Q(s, b). Both are (B,)."""
        logits, q_values = self.model(batch.observations)
        _, next_q_values = self.target_network(batch.next_observations)
        targets = losses.compute_td_targets(batch.returns, batch.discounts, next_q_values)
        if alpha := self.config.advantage_learning:
            targets -= alpha * losses.compute_action_gaps(q_values, batch.actions)
        state_values = ops.sum(ops.softmax(logits) * q_values, axis=1)
        return targets, losses.gather_actions(q_values, batch.actions) - state_values
