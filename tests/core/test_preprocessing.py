"""Raw observations to frames, and frames to the network's inputs."""

import cv2
import gymnasium
import numpy as np
import pytest
import threadpoolctl
from gymnasium import spaces

from keras_pong import DQNConfig, PGConfig
from keras_pong.core.preprocessing import (
    FramePreprocessor,
    FrameStack,
    VectorPreprocessor,
    build_observations,
)
from keras_pong.core.settings import FrameSettings


def make_vector_env(config, env_count=1):
    seed = np.random.SeedSequence(0)
    return config.env_spec.make_vector_env(config.make_preprocessor(), seed, env_count)


def make_frames(*values):
    """One frame of one pixel for each environment."""
    return np.array(values, np.uint8).reshape(-1, 1, 1)


def test_binarise_threshold():
    preprocessor = FramePreprocessor(FrameSettings(binarise=True), (400, 400))
    assert preprocessor.quantize(np.float32([0, 1, 2, 255])).tolist() == [0, 0, 255, 255]


def test_smooth_resize():
    # 29 lines become 8, one for every fourth. Each inner one averages 4 lines' worth.
    screen = np.full((1, 37, 29), 10, np.uint8)
    screen[0, :4] = screen[0, 33:] = 200  # cropped away
    screen[0, 4 + 9, 6] = 138  # at row 2.25 and column 1.5 of the frame, adding 128 / 16 in all
    settings = FrameSettings(
        **{"crop_top": 4, "crop_bottom": 33, "height": 8, "width": 8, "brighten": 2},
        **{"resize": "smooth", "blank_background": True, "binarise": False},
    )
    expected = np.zeros((1, 8, 8), np.uint8)
    expected[0, 2:4, 1:3] = [[6, 6], [2, 2]]
    frames = FramePreprocessor(settings, (37, 29)).preprocess(screen)
    np.testing.assert_array_equal(frames, expected, strict=True)


def test_paper_preset_frame():
    # No resized level is near the threshold of 1.5, where OpenCV's fixed point rounds differently.
    levels = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (400, 400), p=[0.4, 0.4, 0.2])
    rgb = np.stack([levels] * 3, axis=-1)
    gray = cv2.cvtColor(cv2.resize(rgb, (60, 60)), cv2.COLOR_BGR2GRAY)
    expected = cv2.threshold(gray, 1, 255, cv2.THRESH_BINARY)[1][:, :50]
    frames = DQNConfig(preset="paper").make_preprocessor().preprocess([rgb])
    np.testing.assert_array_equal(frames[0], expected)


def test_blog_preset_frame():
    # The background, the two paddles and the ball.
    palette = np.array([[144, 72, 17], [213, 130, 74], [92, 186, 92], [236, 236, 236]], np.uint8)
    probabilities = [0.7, 0.1, 0.1, 0.1]
    rgb = palette[np.random.default_rng(0).choice(4, size=(210, 160), p=probabilities)]
    expected = 255 * (rgb[35:195:2, ::2, 0] != 144)
    frames = PGConfig(preset="blog").make_preprocessor().preprocess([rgb])
    np.testing.assert_array_equal(frames[0], expected)


def make_positions():
    """Ball x and y, and both paddles' y: overlapping, off the court, at the crop, and random."""
    edge_cases = [
        *[(15, 180, 170, 170), (10, 165, 170, 170), (5, 225, 170, 0), (375, 335, 0, 340)],
        *[(-5, -3, 0, 0), (-19, 200, 170, 170), (395, 394, 340, 340), (409, 50, 0, 340)],
        *[(325, 100, 170, 170), (330, 100, 170, 170), (335, 100, 170, 170)],
    ]
    random_cases = np.random.default_rng(0).uniform(0, (390, 390, 340, 340), (60, 4))
    return np.concatenate([edge_cases, random_cases])


def assert_boxes_match_screens(config):
    positions = make_positions()
    envs = make_vector_env(config, len(positions))
    envs.reset()
    state = envs.simulator.state
    state.ball_x[:], state.ball_y[:], state.agent_y[:], state.opponent_y[:] = positions.T
    direct = envs._compute_frames()

    env = gymnasium.make(
        "KerasPong/Pong-v0", background=config.background, crop_bot=config.crop_bot
    ).unwrapped
    env.reset(seed=0)
    state = env.simulator.state
    for position, frame in zip(positions, direct, strict=True):
        state.ball_x[0], state.ball_y[0], state.agent_y[0], state.opponent_y[0] = position
        expected = envs.preprocessor.preprocess([env._get_observation()])[0]
        # OpenCV resizes bytes in fixed point, so a gray level may round the other way.
        np.testing.assert_allclose(frame.astype(int), expected, atol=1, err_msg=str(position))
    assert len(np.unique(direct, axis=0)) > 1, "all frames are identical"


@pytest.mark.parametrize("background", ["black", "white"])
@pytest.mark.parametrize(
    ("config_class", "preset"),
    [(DQNConfig, "paper"), (DQNConfig, "fast"), (PGConfig, "blog"), (PGConfig, "fast")],
)
def test_box_preprocessing_with_presets(config_class, preset, background):
    assert_boxes_match_screens(config_class(preset=preset, env="sim", background=background))


@pytest.mark.parametrize(
    "settings",
    [
        {"resize": "smooth", "binarise": False, "crop_top": 30, "crop_bottom": 370},
        {"resize": "bilinear", "binarise": False, "crop_bot": False},
        {"resize": "smooth", "width": 20},  # the crop's edge falls inside a column
    ],
    ids=["gray smooth", "gray bilinear", "uneven crop"],
)
@pytest.mark.slow
def test_box_preprocessing_with_other_settings(settings):
    assert_boxes_match_screens(DQNConfig(preset="paper", **settings))


@pytest.mark.parametrize(("background", "gray"), [("black", 0), ("white", 255)])
@pytest.mark.parametrize("distractors", [{"headers": True}, {"obstacles": 10}], ids=str)
def test_headers_and_obstacles_are_in_frames(distractors, background, gray):
    plain, with_distractors = (
        make_vector_env(DQNConfig(preset="paper", background=background, **overrides)).reset()
        != gray
        for overrides in ({}, distractors)
    )
    assert (with_distractors >= plain).all()
    assert (with_distractors > plain).any()


@pytest.mark.parametrize(
    ("motion", "expected"), [("stack", [255, 200]), ("blend", [327.5]), ("difference", [-55])]
)
def test_motion_does_not_overflow(motion, expected):
    frames = np.array([255, 200], np.uint8).reshape(1, 2, 1, 1)
    assert build_observations(frames, motion)[0, :, 0, 0].tolist() == expected


def test_frame_stack_order_and_reset():
    stack = FrameStack(make_frames(1, 11), FrameSettings(stack_size=3))
    assert stack.get_observations()[..., 0, 0].tolist() == [[1, 1, 1], [11, 11, 11]]
    stack.push(make_frames(2, 12), np.array([False, False]))
    stack.push(make_frames(3, 13), np.array([False, True]))
    stack.push(make_frames(4, 14), np.array([False, False]))
    assert stack.get_observations()[..., 0, 0].tolist() == [[2, 3, 4], [13, 13, 14]]
    assert stack.newest_frames.ravel().tolist() == [4, 14]


@pytest.mark.parametrize("size", [16, 21, 30])
def test_smooth_enlargement_preserves_a_constant_screen(size):
    settings = FrameSettings(height=42, width=42, resize="smooth", binarise=False)
    screens = np.full((1, size, size, 1), 100, np.uint8)
    frames = FramePreprocessor(settings, (size, size)).preprocess(screens)
    np.testing.assert_array_equal(frames, np.full((1, 42, 42), 100, np.uint8), strict=True)


def test_visible_box():
    configs = (
        DQNConfig(preset="paper"),
        PGConfig(preset="blog"),
        PGConfig(preset="blog", crop_bottom=400),
    )
    assert [config.make_preprocessor().visible_box for config in configs] == [
        (0, 0, 400, 333),  # 50 of 60 columns
        (35, 0, 195, 160),
        (35, 0, 210, 160),
    ]


def test_vector_preprocessor_scales_bounded_components():
    low, high = np.float32([[-4, 10, 0, -np.inf, -3e38, 0], [4, 20, 1, np.inf, 3e38, np.inf]])
    frames = VectorPreprocessor(spaces.Box(low, high)).preprocess([[2, 10, 0.25, 7, -8, 9]] * 2)
    np.testing.assert_array_equal(frames, np.float32([[0.5, -1, 0.25, 7, -8, 9]] * 2), strict=True)


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (spaces.Discrete(3), 2, [0, 0, 1]),
        (spaces.Discrete(3, start=-1), -1, [1, 0, 0]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), (1, 0), [0, 1, 1, 0, 0]),
        (
            spaces.Dict(a=spaces.Box(0, 4, (1,)), b=spaces.Discrete(2)),
            {"a": [1], "b": 0},
            [-0.5, 1, 0],
        ),
        (spaces.Box(0, 4, (2, 2), np.uint8), [[0, 1], [2, 4]], [-1, -0.5, 0, 1]),
    ],
    ids=["Discrete", "Discrete with start", "Tuple", "Dict", "grid"],
)
def test_vector_preprocessor_flattens(space, observation, expected):
    preprocessor = VectorPreprocessor(space)
    assert preprocessor.shape == (len(expected),)
    np.testing.assert_array_equal(
        preprocessor.preprocess([observation]), np.float32([expected]), strict=True
    )


def test_screens_are_resized_on_one_blas_thread():
    def get_thread_counts():
        pools = threadpoolctl.threadpool_info()
        return [pool["num_threads"] for pool in pools if "numpy" in pool["filepath"]]

    def generate_screens():
        thread_counts.extend(get_thread_counts())
        yield np.zeros((210, 160), np.uint8)

    thread_counts = []
    with threadpoolctl.threadpool_limits(2, "blas"):
        FramePreprocessor(FrameSettings(), (210, 160)).preprocess(generate_screens())
        assert (thread_counts, get_thread_counts()) == ([1], [2])
