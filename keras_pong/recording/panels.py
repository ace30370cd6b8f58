"""The panel beside the screen: the network's input, and its Q-values or action probabilities."""

import numpy as np

from keras_pong.analysis.display import convert_to_image
from keras_pong.core.distributions import compute_softmax
from keras_pong.core.preprocessing import FramePreprocessor
from keras_pong.inference.agent import Agent
from keras_pong.inference.rollout import RolloutStep
from keras_pong.learners.registry import get_learner_spec
from keras_pong.recording.canvas import FOREGROUND, GRAY, HIGHLIGHT, Canvas

WIDTH, MARGIN = 320, 20
MAX_BARS = 18  # Atari's full action set
_INPUT_TOP, _INPUT_SIZE = 38, 190
_BARS_TOP, _BARS_LEFT, _BARS_WIDTH = 272, 140, 100


class Panel:
    """Draws environment 0 of one step after another."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.action_names = agent, agent.env_spec.action_names
        self.outputs_logits = get_learner_spec(agent.config).outputs_logits
        self.bar_count = min(len(self.action_names), MAX_BARS)
        self.bar_pitch = int(np.clip(140 // self.bar_count, 15, 34))
        self.height = _BARS_TOP + self.bar_count * self.bar_pitch + 16
        # The values of full bars. They only grow, so that the axes do not jump between steps.
        self.max_input = self.max_output = 1.0

    def draw(self, canvas: Canvas, left: int, step: RolloutStep) -> None:
        canvas.draw_text("The network's input", left + MARGIN, 26)
        if isinstance(preprocessor := self.agent.preprocessor, FramePreprocessor):
            self._draw_image(canvas, left, step.observations[0], preprocessor.visible_box)
        else:
            self._draw_vector(canvas, left, step.observations[0, -1])
        preferences = self.agent.compute_preferences(step.observations)
        values = compute_softmax(preferences) if self.outputs_logits else preferences
        self._draw_outputs(canvas, left, values[0], step.actions[0])

    def _draw_image(
        self, canvas: Canvas, left: int, observation: np.ndarray, visible_box: tuple[int, ...]
    ) -> None:
        """With the aspect ratio of the screen's visible region, instead of the frame's."""
        size = np.subtract(visible_box[2:], visible_box[:2])
        height, width = np.ceil(size * _INPUT_SIZE / size.max()).astype(int).tolist()
        x, y = left + (WIDTH - width) // 2, _INPUT_TOP
        canvas.draw_rectangle(x - 1, y - 1, x + width + 0.5, y + height + 0.5, GRAY)
        image = convert_to_image(observation, self.agent.config.motion)
        canvas.draw_image(image, x, y, width, height)

    def _draw_vector(self, canvas: Canvas, left: int, vector: np.ndarray) -> None:
        """A bar for each component of the newest frame."""
        self.max_input = max(self.max_input, float(np.abs(vector).max()))
        pitch, axis_y = (WIDTH - 2 * MARGIN) / len(vector), _INPUT_TOP + _INPUT_SIZE / 2
        for index in np.flatnonzero(vector):
            x = left + MARGIN + pitch * (index + 0.1)
            y = axis_y - float(vector[index]) / self.max_input * _INPUT_SIZE / 2
            canvas.draw_rectangle(x, axis_y, x + 0.8 * pitch, y, GRAY)
        canvas.draw_rectangle(left + MARGIN, axis_y, left + WIDTH - MARGIN, axis_y, FOREGROUND)

    def _draw_outputs(self, canvas: Canvas, left: int, values: np.ndarray, action: int) -> None:
        title = "Action probabilities" if self.outputs_logits else "Q-values"
        title += f" ({self.bar_count} of {len(values)})" * (self.bar_count < len(values))
        canvas.draw_text(title, left + MARGIN, _BARS_TOP - 12)
        self.max_output = max(self.max_output, float(np.abs(values).max()))
        length = _BARS_WIDTH if self.outputs_logits else _BARS_WIDTH // 2  # Q-values are signed
        right = left + _BARS_LEFT + _BARS_WIDTH
        axis_x, half_height = right - length, min(7, self.bar_pitch // 3)
        for row, index in enumerate(select_actions(values, action, self.bar_count)):
            colour, y = (
                HIGHLIGHT if index == action else GRAY,
                _BARS_TOP + self.bar_pitch * row + 12,
            )
            end_x = axis_x + length * float(values[index]) / self.max_output
            canvas.draw_rectangle(axis_x, y - half_height, end_x, y + half_height, colour)
            number = format(values[index], ".0%" if self.outputs_logits else "+.2f")
            canvas.draw_text(self.action_names[index], left + MARGIN, y + 5, colour, 0.45)
            canvas.draw_text(number, right + 10, y + 5, colour, 0.45)
            if index == action:  # a marker as well as a colour
                canvas.draw_rectangle(left + 8, y - 2, left + 12, y + 2, HIGHLIGHT)
        canvas.draw_rectangle(axis_x, _BARS_TOP, axis_x, y + 12, FOREGROUND)


def select_actions(values: np.ndarray, action: int, count: int) -> list[int]:
    """`count` indices in ascending order: `action`, and those with the highest `values`."""
    others = [index for index in np.argsort(-values, stable=True).tolist() if index != action]
    return sorted([int(action), *others[: count - 1]])
