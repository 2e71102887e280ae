"""Reads a strategy's sparse_table_configs, which set how the servers keep and train rows."""

from typing import Any

from .. import _native
from ._missing import refuse, warn
from ._optimizers import Optimizer
from ._program import Program, Variable

# These say how Paddle lays a table out.
IMMATERIAL_SETTINGS = """
    table_class shard_num accessor_class fea_dim embedx_dim
    ctr_accessor_param.ssd_unseenday_threshold
    enable_sparse_table_cache sparse_table_cache_rate sparse_table_cache_file_num
""".split()

# For each of Paddle's rules, Flotilla's name of it, and the group that has its settings.
RULES = {
    "SparseNaiveSGDRule": ("sgd", "naive"),
    "SparseAdaGradSGDRule": ("adagrad", "adagrad"),
    "StdAdaGradSGDRule": ("std_adagrad", "adagrad"),
    "SparseAdamSGDRule": ("adam", "adam"),
}

RULE_KEYWORDS = {
    "learning_rate": "learning_rate",
    "initial_g2sum": "initial_g2sum",
    "beta1_decay_rate": "beta1",
    "beta2_decay_rate": "beta2",
    "ada_epsilon": "epsilon",
}

# Paddle's servers start rows within this of 0, whatever the table's size.
INITIAL_RANGE = 1e-4

# The rows of a table that counts shows begin with the shows, the clicks and the new score.
COUNT_COLUMNS = 3

# Fleet's modes of saving, besides 0, which saves everything.
DELTA_MODE, BASE_MODE, END_OF_DAY_MODE = 1, 2, 3


class Accessor:
    """Has one table's settings, and Paddle's defaults for those that the strategy leaves out."""

    def __init__(self, strategy: Any, table: str) -> None:
        prefix = f"table_parameters.{table}."
        self._unread = {
            key.removeprefix(prefix).removeprefix("accessor."): value
            for key, value in table_configs(strategy).get(table, {}).items()
        }
        self._score = _native.RowScore(
            nonclk_coeff=self._take_ctr("nonclk_coeff", 0.1),
            click_coeff=self._take_ctr("click_coeff", 1),
        )
        self._base_threshold = self._take_ctr("base_threshold", 0)
        self._delta_threshold = self._take_ctr("delta_threshold", 0)
        self._keep_days = int(self._take_ctr("delta_keep_days", 16))
        self.shrink_options: dict[str, Any] = {
            "unseen_periods": int(self._take_ctr("delete_after_unseen_days", 30)) + 1,
            "ends_period": False,
            "show_click_decay": self._take_ctr("show_click_decay_rate", 1),
            "min_score": self._take_ctr("delete_threshold", 0),
            "score": self._score,
        }

    def _take_ctr(self, name: str, default: float) -> float:
        return float(self._unread.pop(f"ctr_accessor_param.{name}", default))

    def row_filter(self, mode: int) -> _native.RowFilter:
        """Returns the rows of a delta or of a base."""
        return _native.RowFilter(
            unseen_periods=self._keep_days + 1,
            min_score=self._base_threshold,
            min_new_score=self._delta_threshold if mode == DELTA_MODE else 0,
            score=self._score,
        )

    def _take_rule(self, part: str, script_rate: float) -> tuple[_native.RowRule, float]:
        """Returns the rule of a part of the rows, and its initial range."""
        paddle_name = self._unread.pop(f"{part}.name", "SparseAdamSGDRule")
        if paddle_name not in RULES:
            refuse(f"the rule {paddle_name}")
        name, group = RULES[paddle_name]

        # The groups of the other rules take no part.
        given = {}
        for key in [key for key in self._unread if key.startswith(f"{part}.")]:
            own_group, _, setting = key.removeprefix(f"{part}.").partition(".")
            if own_group == group:
                given[setting] = self._unread.pop(key)
            elif own_group in ("naive", "adagrad", "adam"):
                del self._unread[key]

        options = {} if group == "adagrad" else {"learning_rate": script_rate}
        for setting, keyword in RULE_KEYWORDS.items():
            if setting in given:
                options[keyword] = float(given.pop(setting))
        options["min_weight"], options["max_weight"] = given.pop("weight_bounds", (-10, 10))
        initial_range = float(given.pop("initial_range", INITIAL_RANGE))
        self._unread |= {f"{part}.{group}.{setting}": value for setting, value in given.items()}
        return _native.RowRule(name, **options), initial_range

    def optimizer(self, script_rate: float, width: int) -> _native.Optimizer:
        """Returns what trains the table. A setting that it would not follow is an error."""
        embed, embed_range = self._take_rule("embed_sgd_param", script_rate)
        embedx, embedx_range = self._take_rule("embedx_sgd_param", script_rate)
        accessor = _native.CtrAccessor(
            embed=embed,
            embedx=embedx,
            embedx_threshold=self._unread.pop("embedx_threshold", 0),
            score=self._score,
            initial_range=embed_range if width == 1 else embedx_range,
        )
        if unknown := [key for key in self._unread if key not in IMMATERIAL_SETTINGS]:
            refuse(f"the sparse_table_configs {', '.join(unknown)}")
        return accessor


def table_configs(strategy: Any) -> dict[str, dict[str, Any]]:
    return getattr(strategy, "sparse_table_configs", {})


def weight_count(table: Variable) -> int:
    """Returns the width of a table's rows, without the counts that ShowClickEntry adds."""
    return table.native.shape[-1] - (COUNT_COLUMNS if "counts_shows" in table.native.attrs else 0)


def with_accessors(optimizer: Optimizer, strategy: Any, program: Program) -> _native.Optimizer:
    """Gives each table that has settings its accessor, and leaves the rest to the optimizer."""
    tables = {x.name: x for x in program.all_parameters() if x.native.is_table}
    combined = optimizer.native
    for name in table_configs(strategy):
        if name not in tables:
            warn(f"sparse_table_configs has settings for {name!r}, but no table has that name")
            continue
        accessor = Accessor(strategy, name).optimizer(
            optimizer.get_lr(), weight_count(tables[name])
        )
        combined = combined.with_tables(accessor, [name])
    return combined
