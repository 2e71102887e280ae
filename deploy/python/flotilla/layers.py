"""The functions that build a model. Each appends ops to the default main program."""

from ._native.layers import *  # noqa: F403
