"""Reads a strategy's sparse_table_configs, which set how the servers keep and train rows."""

from typing import Any

from .. import _native
from ._missing import refuse, warn
from ._program import Program

# These say how Paddle lays a table out, or what it leaves out of a save.
IMMATERIAL_SETTINGS = """
    table_class shard_num accessor_class fea_dim embedx_dim base_threshold delta_threshold
    delta_keep_days ssd_unseenday_threshold
""".split()

ADAGRAD = "SparseAdaGradSGDRule"

# Paddle's servers start rows within this of 0, whatever the table's size.
INITIAL_RANGE = 1e-4


class Accessor:
    """Has all tables' settings, by the last part of their keys, and takes out those it uses."""

    def __init__(self, strategy: Any) -> None:
        self.settings: dict[str, Any] = {}
        for table in getattr(strategy, "sparse_table_configs", {}).values():
            for key, value in table.items():
                if self.settings.setdefault(name := key.rpartition(".")[2], value) != value:
                    if name not in IMMATERIAL_SETTINGS:
                        refuse(f"tables, or parts of a row, that differ in their {name}")
        self.score = _native.RowScore(**self.take("nonclk_coeff click_coeff"))
        self.shrink_options: dict[str, Any] = {
            "unseen_periods": int(self.settings.pop("delete_after_unseen_days", 30)) + 1,
            "show_click_decay": self.settings.pop("show_click_decay_rate", 1),
            "min_score": self.settings.pop("delete_threshold", 0),
            "score": self.score,
        }

    def take(self, names: str) -> dict[str, Any]:
        return {name: self.settings.pop(name) for name in names.split() if name in self.settings}

    def applied_to(self, optimizer: _native.Optimizer, program: Program) -> _native.Optimizer:
        """Adds the rule for the tables that count shows, and warns of the other settings."""
        tables = [x.native for x in program.all_parameters() if x.native.is_table]
        has_only_counts = all("counts_shows" in table.attrs for table in tables)
        if self.settings.get("initial_range") == INITIAL_RANGE:
            self.take("initial_range")
        if has_only_counts and self.settings.get("name", ADAGRAD) == ADAGRAD:
            options = self.take("learning_rate initial_g2sum embedx_threshold")
            low, high = self.settings.get("weight_bounds", (-10, 10))
            self.take("name weight_bounds" if low == -high else "name")
            rule = _native.CtrAdagrad(weight_bound=high, score=self.score, **options)
            optimizer = optimizer.with_tables(rule)
        if ignored := [name for name in self.settings if name not in IMMATERIAL_SETTINGS]:
            warn(
                f"Flotilla does not follow the {', '.join(ignored)} of sparse_table_configs: a "
                "table with a ShowClickEntry takes Adagrad's rule, and others take the optimizer"
            )
        return optimizer
