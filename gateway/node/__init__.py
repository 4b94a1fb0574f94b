"""Starts the stages, each in a process of its own, and keeps them running."""
