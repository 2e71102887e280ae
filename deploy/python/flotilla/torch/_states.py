"""Turns what PyTorch's objects hold into bytes, and back. Reading those never runs code."""

import io
import pickle
from typing import Any, Protocol

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .._errors import UsageError


class Stateful(Protocol):
    """A module, an optimizer, a scheduler, or anything else that has these two methods."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def unwrapped(model: nn.Module) -> nn.Module:
    """Returns the model within DistributedDataParallel and torch.compile, which rename its keys."""
    if isinstance(model, DistributedDataParallel):
        return unwrapped(model.module)
    inner = getattr(model, "_orig_mod", None)
    return unwrapped(inner) if isinstance(inner, nn.Module) else model


def bytes_of(state: object) -> bytes:
    """Raises now for a state that `state_in` would refuse later."""
    file = io.BytesIO()
    try:
        torch.save(state, file)
        state_in(file.getvalue())
    except (pickle.PickleError, AttributeError) as error:
        raise UsageError(
            "a state_dict can be saved only if it holds tensors, numbers, texts and containers"
        ) from error
    return file.getvalue()


def state_in(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
