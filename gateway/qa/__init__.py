"""Replay, evaluation and calibration, all through the production pipeline."""
