"""Paddle's descriptions of how a job's trainers and servers work together."""

from dataclasses import dataclass, field
from typing import Any

from .. import _native
from ._missing import refuse

# These tune Paddle's own threads and queues.
IMMATERIAL_SETTINGS = """
    send_queue_size independent_recv_thread min_send_grad_num_before_recv thread_pool_size
    send_wait_times launch_barrier runtime_split_send_recv
""".split()


class Settings:
    """Refuses a setting that it does not know, which would otherwise be ignored."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in getattr(self, "__dataclass_fields__", ()) and value:
            refuse(f"{type(self).__name__}.{name}")
        super().__setattr__(name, value)


@dataclass
class DistributedStrategy(Settings):
    a_sync: bool = True
    a_sync_configs: dict[str, Any] = field(default_factory=lambda: {"k_steps": -1})
    sparse_table_configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    trainer_desc_configs: dict[str, Any] = field(default_factory=dict)
    fs_client_param: dict[str, Any] = field(default_factory=dict)
    is_with_coordinator: bool = False
    # Flotilla's servers run the optimizer that they are given.
    adam_d2sum: bool = False


@dataclass
class DistributeTranspilerConfig(Settings):
    sync_mode: bool = True
    runtime_split_send_recv: bool = False
    half_async: bool = False
    geo_sgd_mode: bool = False
    geo_sgd_need_push_nums: int = 100
    slice_var_up: bool = True
    min_block_size: int = 8192
    wait_port: bool = True


class StrategyFactory:
    @staticmethod
    def create_sync_strategy() -> DistributeTranspilerConfig:
        return DistributeTranspilerConfig()

    @staticmethod
    def create_half_async_strategy() -> DistributeTranspilerConfig:
        return DistributeTranspilerConfig(sync_mode=False)

    @staticmethod
    def create_async_strategy() -> DistributeTranspilerConfig:
        return DistributeTranspilerConfig(sync_mode=False, runtime_split_send_recv=True)

    @staticmethod
    def create_geo_strategy(update_frequency: int = 100) -> DistributeTranspilerConfig:
        return DistributeTranspilerConfig(False, True, False, True, update_frequency)


def native_strategy(
    given: DistributedStrategy | DistributeTranspilerConfig,
) -> _native.DistributedStrategy:
    # Paddle averages the trainers' own gradients, whatever the loss.
    options: dict[str, Any] = {"loss_per_trainer": True}
    if isinstance(given, DistributeTranspilerConfig):
        options |= {"slice_var_up": given.slice_var_up, "min_block_size": given.min_block_size}
        if given.geo_sgd_mode:
            return _native.DistributedStrategy(
                "geo", geo_steps=given.geo_sgd_need_push_nums, **options
            )
        is_async = given.runtime_split_send_recv and not given.half_async
        return _native.DistributedStrategy(
            "sync" if given.sync_mode else "async" if is_async else "half-async", **options
        )

    settings = dict(given.a_sync_configs)
    geo_steps = settings.pop("k_steps", 0) or 0
    options["merge_steps"] = settings.pop("max_merge_var_num", 1)
    if unknown := [
        name for name, value in settings.items() if value and name not in IMMATERIAL_SETTINGS
    ]:
        refuse(f"the a_sync_configs {', '.join(unknown)}")
    if given.is_with_coordinator or given.fs_client_param.get("uri"):
        refuse("a coordinator, or an HDFS client")
    if given.a_sync and geo_steps > 0:
        return _native.DistributedStrategy("geo", geo_steps=geo_steps, **options)
    return _native.DistributedStrategy("async" if given.a_sync else "sync", **options)
