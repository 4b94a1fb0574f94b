"""Puts members with different flagging points on one scale."""

from collections.abc import Mapping

from gateway.results import FLAGGING_POINT


def rescale(value: float, operating_point: float) -> float:
    """Two straight lines that keep 0 and 1, and meet where the operating point becomes 0.5."""
    if value < operating_point:
        return FLAGGING_POINT * value / operating_point
    return 1 - (1 - FLAGGING_POINT) * (1 - value) / (1 - operating_point)


def member_scores(
    label: str,
    outputs: Mapping[str, Mapping[str, float]],
    operating_points: Mapping[str, Mapping[str, float]],
) -> dict[str, float]:
    """By member. One that has no operating point for the label is left out."""
    return {
        member: rescale(scores[label], operating_points[member][label])
        for member, scores in outputs.items()
        if label in operating_points[member]
    }
