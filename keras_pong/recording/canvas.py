"""Drawing on an RGB image in coordinates that do not depend on the video's scale."""

import cv2
import numpy as np

type Colour = tuple[int, int, int]
BACKGROUND, FOREGROUND = (32, 36, 44), (240, 240, 240)
GRAY, HIGHLIGHT = (140, 146, 156), (230, 159, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Canvas:
    """One unit is `scale` pixels. Text is rasterized at full resolution, so it stays sharp."""

    def __init__(self, width: int, height: int, scale: int) -> None:
        self.scale = scale
        self.pixels = np.empty((height * scale, width * scale, 3), np.uint8)
        self.draw_rectangle(0, 0, width, height, BACKGROUND)

    def draw_image(self, image: np.ndarray, x: int, y: int, width: int, height: int) -> None:
        """Resize `image`, (rows, columns, 1 or 3), without blending its pixels."""
        left, top, columns, rows = (value * self.scale for value in (x, y, width, height))
        resized = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
        self.pixels[top : top + rows, left : left + columns] = resized.reshape(rows, columns, -1)

    def draw_rectangle(self, x0: float, y0: float, x1: float, y1: float, colour: Colour) -> None:
        """Fill the rectangle with these opposite corners."""
        left, top, right, bottom = (round(value * self.scale) for value in (x0, y0, x1, y1))
        cv2.rectangle(self.pixels, (left, top), (right, bottom), colour, cv2.FILLED)

    def draw_text(
        self,
        text: str,
        x: float,
        y: float,
        colour: Colour = FOREGROUND,
        size: float = 0.55,
        alignment: float = 0,
    ) -> None:
        """`y` is the baseline. `x` is the left end at `alignment` 0, and the right end at 1."""
        (width, _), _ = cv2.getTextSize(text, _FONT, size * self.scale, 1)
        origin = round(x * self.scale - alignment * width), round(y * self.scale)
        cv2.putText(self.pixels, text, origin, _FONT, size * self.scale, colour, 1, cv2.LINE_AA)
