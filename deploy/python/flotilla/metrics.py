"""Metrics over all trainers, each of which must make the call."""

from ._native.metrics import *  # noqa: F403
