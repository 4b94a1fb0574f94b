"""From an image to a network's input. Training and scoring both come through here."""

import numpy as np

from gateway.imaging.geometry import Floats, Grey, resized


def to_tensor(
    image: Grey, size: int, value_range: tuple[float, float] | None = None, channels: int = 1
) -> Floats:
    """Stretches to a square. Black and white go to `value_range`; without one, standardises."""
    square = resized(image, size, size).astype(np.float32)
    if value_range is None:
        square = (square - square.mean()) / max(float(square.std()), 1.0)
    else:
        black, white = value_range
        square = square * ((white - black) / 255) + black
    return np.repeat(square[None], channels, axis=0)
