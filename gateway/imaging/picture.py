"""PNG, JPEG and WebP files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gateway.errors import UnreadableImage
from gateway.imaging.decoding import check_size
from gateway.imaging.geometry import Grey


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".jpg", ".jpeg", ".webp")


def read_picture(path: Path) -> Grey:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "WEBP")) as picture:
            check_size(*picture.size)
            ImageOps.exif_transpose(picture, in_place=True)
            if picture.mode != "I;16":
                return np.asarray(picture.convert("L"))
            deep = np.asarray(picture)  # convert("L") would clip these at 255
            return np.asarray(np.round(deep * np.float32(255 / (deep.max() or 1))), np.uint8)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, cut short or too large"
        raise UnreadableImage(f"the picture cannot be read: {cause}") from error
