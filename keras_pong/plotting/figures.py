"""The colours and the saving that all figures share."""

from pathlib import Path

from matplotlib.figure import Figure

from keras_pong.errors import PongError
from keras_pong.storage.files import atomic_write
from keras_pong.storage.run_directory import RunDirectory

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
FORMATS = (".png", ".pdf", ".svg")
_CREATOR = "keras-pong figure"
_HEADER_SIZE = 1024  # bytes; the metadata of a PNG or an SVG is within them
_MATPLOTLIB_PDF_HEADER = b"%PDF-1.4\n%\xac\xdc \xab\xba\n"


def save_figure(figure: Figure, path: Path) -> None:
    """`path` has been checked, as by `keras_pong.storage.output_paths.check_output_path`."""
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=110, metadata={"Creator": _CREATOR})


def is_own_figure(path: Path) -> bool:
    """Whether `path` was written by `save_figure`, or is the curve.png of a run."""
    if path.suffix.lower() not in FORMATS or not path.is_file():
        return False
    data = path.read_bytes()
    # A document that embeds one of our figures can contain that figure's metadata too.
    searched = data if data.startswith(_MATPLOTLIB_PDF_HEADER) else data[:_HEADER_SIZE]
    return _CREATOR.encode() in searched or _is_run_curve(path)


def _is_run_curve(path: Path) -> bool:
    directory = RunDirectory(path.parent)
    if path != directory.curve_path:
        return False
    try:
        directory.read_config()
    except PongError:
        return False
    return True
