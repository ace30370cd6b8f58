"""Groups of emulators. A group is seeded when it is created, and continues across resets.

Loading a ROM takes as long as 1,400 frames, and ale-py applies a seed only by loading the ROM.
docs/architecture.md counts the loads.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import ale_py
import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv as ThreadedEmulators
from gymnasium.vector import AutoresetMode

from keras_pong import system
from keras_pong.envs.settings import EnvSettings

MAX_FRAMES = 108_000  # half an hour of play
NOOP_COUNTS = 30  # an episode starts with 0 to 29 no-op frames

type ResetResult = tuple[np.ndarray, dict[str, np.ndarray]]

# The emulators of closed groups, by their constructor's arguments.
_pool: ContextVar[dict[tuple[Any, ...], list[ThreadedEmulators]]] = ContextVar("pool")

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def get_plain_env_options(settings: EnvSettings) -> dict[str, Any]:
    """For an ordinary Gymnasium environment. With a random frame skip, this is the v0 protocol."""
    return {
        "frameskip": (2, 5) if settings.random_frame_skip else settings.frame_skip,
        "repeat_action_probability": settings.sticky_actions,
    }


@contextmanager
def pool_emulators() -> Iterator[None]:
    """Let a new `ThreadedGroup` reuse a closed one's emulators, until the outermost exit."""
    with _pool.set(_pool.get({})):
        yield


class ThreadedGroup:
    """One emulator for each of `seeds`, on ale-py's threads.

    All of ale-py's preprocessing is off, so an agent trains on a plain environment's screens.
    """

    def __init__(
        self,
        gymnasium_id: str,
        settings: EnvSettings,
        seeds: np.ndarray,
        screen_shape: tuple[int, int],
        rgb: bool,
    ) -> None:
        game = gymnasium.spec(gymnasium_id).kwargs["game"]
        options: dict[str, Any] = {
            "num_threads": min(len(seeds), system.get_core_count()),
            "frameskip": settings.frame_skip,
            "repeat_action_probability": settings.sticky_actions,
            "max_num_frames_per_episode": MAX_FRAMES,
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "img_height": screen_shape[0],
            "img_width": screen_shape[1],
            "grayscale": not rgb,
            "stack_num": 1,
            "maxpool": False,
            "use_fire_reset": False,
            "reward_clipping": False,
            "noop_max": NOOP_COUNTS,
        }
        self._idle = _pool.get({}).setdefault((game, len(seeds), *options.values()), [])
        self._emulators = (
            self._idle.pop() if self._idle else ThreadedEmulators(game, len(seeds), **options)
        )
        self._is_reusable = True
        # A seeded reset loads the ROM again, which discards all earlier state. Unlike the
        # constructor it releases the GIL, so it can run while the caller does other work.
        self._executor = ThreadPoolExecutor(1)
        self._seeded_reset: Future[ResetResult] | None = self._executor.submit(
            self._emulators.reset, seed=seeds
        )

    def reset(self) -> ResetResult:
        seeded_reset, self._seeded_reset = self._seeded_reset, None
        return seeded_reset.result() if seeded_reset else self._emulators.reset()

    def send(self, actions: np.ndarray) -> None:
        self._is_reusable = False  # a later reset would receive this step's result
        self._emulators.send(actions)

    def recv(self) -> tuple[Any, ...]:
        result = self._emulators.recv()
        self._is_reusable = True
        return result

    def close(self) -> None:
        """ale-py frees the emulators, and ends their threads, when nothing refers to them."""
        self._executor.shutdown()
        if self._is_reusable:
            self._is_reusable = False
            self._idle.append(self._emulators)


class RandomSkipEmulator:
    """A group of one, on the caller's thread. ale-py's threaded group has a fixed frame skip."""

    def __init__(self, gymnasium_id: str, settings: EnvSettings, seed: int, rgb: bool) -> None:
        options = gymnasium.spec(gymnasium_id).kwargs | get_plain_env_options(settings)
        self.env: Any = _SeededEnv(seed, **options | {"obs_type": "rgb" if rgb else "grayscale"})

    def reset(self) -> ResetResult:
        screen, info = self.env.reset()
        return screen[None, None], {"lives": np.array([info["lives"]])}

    def send(self, actions: np.ndarray) -> None:
        [self._action] = actions

    def recv(self) -> tuple[Any, ...]:
        screen, reward, terminated, truncated, info = self.env.step(self._action)
        if terminated or truncated:
            screen, info = self.env.reset()
        flags = np.array([terminated]), np.array([truncated])
        return screen[None, None], np.array([reward]), *flags, {"lives": np.array([info["lives"]])}

    def close(self) -> None:
        self.env.close()


class _SeededEnv(ale_py.AtariEnv):
    """Seeded before the constructor loads the ROM, so that no reset needs to load it again."""

    def __init__(self, seed: int, **options: Any) -> None:
        self._initial_seed = seed
        super().__init__(**options)

    def seed_game(self, seed: int | None = None) -> tuple[int, int]:
        return super().seed_game(self._initial_seed if seed is None else seed)
