"""fleet.metrics, over all trainers. Each takes arrays, or stored variables or their names."""

import math
from typing import Any

import numpy as np

from ._executor import Scope, global_scope
from ._fleet import Util
from ._program import Variable

__all__ = "acc auc mae max min mse rmse sum".split()


def combined(given: Any, mode: str, scope: Scope | None) -> Any:
    name = given.name if isinstance(given, Variable) else given
    return Util().all_reduce(
        (scope or global_scope()).var(name) if isinstance(name, str) else given, mode
    )


def sum(input: Any, scope: Scope | None = None, util: Any = None) -> Any:
    return combined(input, "sum", scope)


def max(input: Any, scope: Scope | None = None, util: Any = None) -> Any:
    return combined(input, "max", scope)


def min(input: Any, scope: Scope | None = None, util: Any = None) -> Any:
    return combined(input, "min", scope)


def acc(correct: Any, total: Any, scope: Scope | None = None, util: Any = None) -> float:
    return float(sum(correct, scope).item() / sum(total, scope).item())


def mae(abserr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    return acc(abserr, total_ins_num, scope)


def mse(sqrerr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    return acc(sqrerr, total_ins_num, scope)


def rmse(sqrerr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    return math.sqrt(mse(sqrerr, total_ins_num, scope))


def auc(stat_pos: Any, stat_neg: Any, scope: Scope | None = None, util: Any = None) -> float:
    positives, negatives = (
        sum(counts, scope).ravel().astype(float) for counts in (stat_pos, stat_neg)
    )
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else 0.5
