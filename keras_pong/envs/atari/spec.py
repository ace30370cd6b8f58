"""The `EnvSpec` of any Atari game."""

import functools
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import ale_py
import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from gymnasium.envs.registration import EnvSpec as GymnasiumSpec

from keras_pong.envs.atari import emulators
from keras_pong.envs.atari.vector_env import AtariGame, AtariVectorEnv
from keras_pong.envs.spec import EnvAdapter, EnvSpec
from keras_pong.envs.vector_env import Preprocessor, VectorEnv
from keras_pong.errors import SettingError

FRAMES_PER_SECOND = 60
_ENTRY_POINT = "ale_py.env:AtariEnv"


def get_implied_settings(spec: GymnasiumSpec) -> dict[str, Any]:
    """The v5 id and the protocol of one of ale-py's ids. Empty for any other environment."""
    if spec.entry_point != _ENTRY_POINT:
        return {}
    name = rom_id_to_name(spec.kwargs.get("game", ""))
    # A user's own id may have options, such as `difficulty`, that the v5 id would drop.
    if not re.fullmatch(rf"(ALE/)?{name}(NoFrameskip)?-v[045]", spec.id):
        return {}
    implied: dict[str, Any] = {"env": f"ALE/{name}-v5"}
    if spec.id != implied["env"]:
        implied["sticky_actions"] = spec.kwargs["repeat_action_probability"]
        implied["random_frame_skip"] = isinstance(spec.kwargs["frameskip"], tuple)
    return implied


@functools.cache
def _load_game(gymnasium_id: str) -> tuple[tuple[int, int], tuple[str, ...]]:
    """The screen's shape, and the names of the minimal action set."""
    env: Any = gymnasium.make(gymnasium_id).unwrapped
    return env.observation_space.shape[:2], tuple(env.get_action_meanings())


class AtariSpec(EnvSpec):
    applicable_settings: ClassVar[tuple[str, ...]] = (
        *("frame_skip", "sticky_actions", "random_frame_skip"),
        *("clip_rewards", "fire_on_reset", "terminal_on_life_loss"),
    )
    default_episode_count = 10
    memory_per_env = 2e6
    max_parallel_episodes = 16

    @property
    def preset_keys(self) -> tuple[str, ...]:
        return "image", "ale"

    @property
    def screen_shape(self) -> tuple[int, int]:
        return _load_game(self.gymnasium_id)[0]

    @property
    def action_meanings(self) -> Sequence[str]:
        """ALE's names for the plain environment's actions."""
        return _load_game(self.gymnasium_id)[1]

    @property
    def observation_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Box(0, 255, (*self.screen_shape, 3), np.uint8)

    @property
    def env_actions(self) -> Sequence[int]:
        return range(len(self.action_meanings))

    @property
    def action_names(self) -> Sequence[str]:
        return [meaning.lower() for meaning in self.action_meanings]

    @property
    def frames_per_step(self) -> int:
        return 3 if self.settings.random_frame_skip else self.settings.frame_skip

    @property
    def snapshots_per_second(self) -> float:
        return FRAMES_PER_SECOND / self.frames_per_step

    def check_settings(self) -> None:
        super().check_settings()
        if self.settings.random_frame_skip and self.settings.frame_skip != 4:
            template = "{field} has no effect with {random_frame_skip}"
            raise SettingError("frame_skip", self.settings.frame_skip, template)

    def make_vector_env(
        self,
        preprocessor: Preprocessor,
        seed: np.random.SeedSequence,
        env_count: int,
        *,
        single_episode: bool = False,
        render: bool = False,
    ) -> VectorEnv:
        settings, name = self.settings, self.gymnasium_id
        seeds = (seed.generate_state(env_count) >> 1).astype(np.int64)  # ale-py's have 31 bits
        groups: list[Any]
        if settings.random_frame_skip:
            groups = [
                emulators.RandomSkipEmulator(name, settings, each, render)
                for each in seeds.tolist()
            ]
        else:
            groups = [
                emulators.ThreadedGroup(name, settings, group_seeds, self.screen_shape, render)
                for group_seeds in np.split(seeds, env_count if single_episode else 1)
            ]
        return AtariVectorEnv(
            groups,
            self._get_game(),
            settings,
            preprocessor,
            env_count,
            single_episode=single_episode,
            distinct_starts=single_episode and env_count <= (self.start_count or 0),
            render=render,
        )

    def pool_envs(self) -> AbstractContextManager[None]:
        return emulators.pool_emulators()

    def make_env(self, **options: Any) -> gymnasium.Env:
        protocol = emulators.get_plain_env_options(self.settings)
        return gymnasium.make(self.gymnasium_id, **protocol | options)

    def adapt_env(self, env: gymnasium.Env | None) -> EnvAdapter:
        """Maps actions by name, and repeats them if `env` skips fewer frames than training did."""
        if env is None:
            return super().adapt_env(None)
        emulator: Any = env.unwrapped
        expected_game = gymnasium.spec(self.gymnasium_id).kwargs["game"]
        options = (
            emulator.spec.kwargs if isinstance(emulator, ale_py.AtariEnv) and emulator.spec else {}
        )
        if not options or options["game"] != expected_game:
            actual_game = options.get("game", type(emulator).__name__)
            raise self._make_mismatch_error("the game", actual_game, expected_game)
        self._check_observation_space(env)
        meanings = emulator.get_action_meanings()
        if env.action_space != gymnasium.spaces.Discrete(len(meanings)):
            raise self._make_mismatch_error(
                "the action space", env.action_space, "discrete actions"
            )
        actions = [meanings.index(self.action_meanings[action]) for action in self.env_actions]
        action_repeat = self._get_action_repeat(options.get("frameskip", 4))
        if self._get_game().fire_action is None:
            return EnvAdapter(actions.__getitem__, action_repeat)
        fire = _FireOnReset(emulator, actions, meanings.index("FIRE"))
        return EnvAdapter(fire.convert_action, action_repeat, fire.reset)

    @property
    def start_count(self) -> int | None:
        is_random = self.settings.sticky_actions or self.settings.random_frame_skip
        return None if is_random else emulators.NOOP_COUNTS

    def describe_env(self) -> str:
        settings = self.settings
        skip = "2 to 4" if settings.random_frame_skip else settings.frame_skip
        return f"{self.title}, sticky actions {settings.sticky_actions:g}, frame skip {skip}"

    def describe_interaction(self) -> str:
        has_fire = self._get_game().fire_action is not None
        fire = " Press FIRE on the first step of each life." * has_fire
        return f"It was trained on {self.describe_env()}.{fire}"

    def describe_episodes(self) -> str:
        parts = [f"games of {self.describe_env()}"]
        if not self.settings.random_frame_skip:
            parts.append(f"0 to {emulators.NOOP_COUNTS - 1} no-ops first")
        if self._get_game().fire_action is not None:
            parts.append("FIRE pressed at the start of each life")
        return ", ".join([*parts, f"at most {emulators.MAX_FRAMES:,} frames"])

    def _get_game(self) -> AtariGame:
        has_fire = self.settings.fire_on_reset and "FIRE" in self.action_meanings
        fire_action = self.action_meanings.index("FIRE") if has_fire else None
        return AtariGame(self.env_actions, fire_action, self._count_events, self._find_boxes)

    def _count_events(self, scores: np.ndarray) -> np.ndarray:
        return np.zeros((0, len(scores)))

    def _find_boxes(self, screens: np.ndarray) -> np.ndarray | None:
        return None

    def _get_action_repeat(self, env_frame_skip: int | tuple[int, int]) -> int:
        settings = self.settings
        if isinstance(env_frame_skip, int):
            if self.frames_per_step % env_frame_skip == 0:
                return self.frames_per_step // env_frame_skip
            if settings.random_frame_skip and 2 <= env_frame_skip <= 4:
                return 1
        elif settings.random_frame_skip and tuple(env_frame_skip) == (2, 5):
            return 1
        expected = (2, 5) if settings.random_frame_skip else settings.frame_skip
        raise self._make_mismatch_error("frameskip", env_frame_skip, f"frameskip {expected}")


class _FireOnReset:
    """`fire_on_reset` for a plain environment: replaces the first action of each life."""

    def __init__(self, emulator: Any, actions: list[int], fire_action: int) -> None:
        self.emulator, self.actions, self.fire_action = emulator, actions, fire_action
        self.reset()

    def reset(self) -> None:
        self.lives = np.inf

    def convert_action(self, index: int) -> int:
        previous_lives, self.lives = self.lives, self.emulator.ale.lives()
        return self.fire_action if self.lives < previous_lives else self.actions[index]
