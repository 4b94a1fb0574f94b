"""What the validator can say of an image."""

from collections.abc import Mapping
from enum import StrEnum


class View(StrEnum):
    FRONTAL = "frontal"
    """An adult's frontal chest, as a radiologist hangs it."""
    MIRRORED = "mirrored"
    """The same, with the heart on the viewer's left."""
    TURNED = "turned"
    """The same, on its side or upside down."""
    INVERTED = "inverted"
    """The same, with black bones."""
    LATERAL = "lateral"
    CHILD = "child"
    NOT_CHEST = "not_chest"


_ADULT_FRONTALS = (View.FRONTAL, View.MIRRORED, View.TURNED, View.INVERTED)


def likeliest_view(scores: Mapping[str, float]) -> View:
    """First whether it is an adult's frontal at all, and only then which way round."""
    frontal = sum(scores.get(view, 0.0) for view in _ADULT_FRONTALS) >= 0.5
    candidates = [view for view in View if (view in _ADULT_FRONTALS) == frontal]
    return max(candidates, key=lambda view: scores.get(view, 0.0))
