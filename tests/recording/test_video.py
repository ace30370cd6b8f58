"""Streaming images to ffmpeg."""

import errno
import itertools
import subprocess
import tracemalloc
from unittest.mock import Mock

import imageio_ffmpeg
import numpy as np
import pytest

from keras_pong import PongError
from keras_pong.recording.video import write_video


@pytest.mark.slow
def test_images_are_not_kept_in_memory(tmp_path):
    images = (np.full((100, 100, 3), level, np.uint8) for level in range(200))
    tracemalloc.start()
    write_video(tmp_path / "a.gif", images, 25)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50 * 100 * 100 * 3


@pytest.mark.slow
def test_interrupt_keeps_old_file(tmp_path):
    def generate_images():
        yield np.zeros((16, 16, 3), np.uint8)
        raise KeyboardInterrupt

    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", generate_images(), 25)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
def test_encoder_error(tmp_path):
    odd_images = itertools.repeat(np.zeros((15, 15, 3), np.uint8), 2_000)
    with pytest.raises(PongError, match="divisible by 2"):
        write_video(tmp_path / "a.mp4", odd_images, 25)
    assert not list(tmp_path.iterdir())


def test_encoder_error_on_windows(tmp_path, monkeypatch):
    def start_failing_process(command, stdin, stderr):
        stderr.write(b"Unknown encoder\n")
        return Mock(returncode=1, stdin=Mock(write=Mock(side_effect=OSError(errno.EINVAL, ""))))

    monkeypatch.setattr(imageio_ffmpeg, "get_ffmpeg_exe", lambda: "ffmpeg")
    monkeypatch.setattr(subprocess, "Popen", start_failing_process)
    with pytest.raises(PongError, match="ffmpeg could not write the video: Unknown encoder"):
        write_video(tmp_path / "a.mp4", itertools.repeat(np.zeros((2, 2, 3), np.uint8)), 25)
