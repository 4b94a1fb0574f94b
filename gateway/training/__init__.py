"""Trains a model pack with PyTorch. An optional extra: only `gateway train` imports it."""
