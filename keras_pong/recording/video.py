"""Streaming images to a GIF or an MP4, so that memory does not grow with the duration."""

import errno
import itertools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from keras_pong.errors import PongError
from keras_pong.storage.files import atomic_write

FORMATS = (".gif", ".mp4")
MAX_GIF_RATE = 50  # images per second; browsers play a faster GIF at 10


def write_video(path: Path, images: Iterator[np.ndarray], rate: float) -> None:
    """Encode RGB `images`, of one size with even dimensions, at `rate` per second."""
    first = next(images)
    height, width, _ = first.shape
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"]
    source += ["-r", str(rate), "-i", "-"]
    stream = itertools.chain([first], images)
    with atomic_write(path.absolute()) as partial:  # ffmpeg reads a relative "a:b" as a protocol
        partial.touch()  # Python's error for an unwritable directory is clearer than ffmpeg's
        if path.suffix.lower() == ".gif":
            _write_gif(source, stream, partial)
        else:
            codec = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
            _run_ffmpeg([*source, *codec, "-movflags", "+faststart", partial], stream)


def _write_gif(source: list[str], images: Iterable[np.ndarray], path: Path) -> None:
    """The palette depends on every image, so the images are first stored losslessly on disk."""
    with tempfile.TemporaryDirectory() as directory:
        lossless, palette = Path(directory, "lossless.mov"), Path(directory, "palette.png")
        _run_ffmpeg([*source, "-c:v", "qtrle", lossless], images)
        _run_ffmpeg(["-i", lossless, "-vf", "palettegen=max_colors=64", palette])
        palette_filter = "paletteuse=dither=none:diff_mode=rectangle"
        _run_ffmpeg(["-i", lossless, "-i", palette, "-lavfi", palette_filter, path])


def _run_ffmpeg(arguments: list[str | Path], images: Iterable[np.ndarray] = ()) -> None:
    import imageio_ffmpeg

    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-loglevel", "error", *arguments]
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr)
        assert process.stdin is not None
        try:
            _send_images(process.stdin, images)
        finally:
            process.communicate()
        if process.returncode:
            stderr.seek(0)
            reason = stderr.readline().decode(errors="replace").strip()
            raise PongError(f"ffmpeg could not write the video: {reason or 'it was stopped'}")


def _send_images(pipe: IO[bytes], images: Iterable[np.ndarray]) -> None:
    """Returns early if ffmpeg has exited, in which case its own message gives the cause."""
    for image in images:
        try:
            pipe.write(image.tobytes())
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # EINVAL on Windows
                raise
            return
