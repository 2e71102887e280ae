"""The initial values of parameters."""

from ._native.initializer import *  # noqa: F403
