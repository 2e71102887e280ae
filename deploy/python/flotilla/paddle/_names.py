"""Which names each of Paddle's modules has. A key is what follows "paddle" in the module's name."""

import contextlib
from typing import Any

from .. import _native
from . import (
    _datasets,
    _embeddings,
    _executor,
    _fleet,
    _fleet_metrics,
    _fluid,
    _functional,
    _layers,
    _math,
    _methods,
    _optimizers,
    _parameters,
    _program,
    _readers,
    _saving,
    _shapes,
    _static,
    _strategies,
)
from ._missing import placeholder
from ._program import names_in

Names = dict[str, Any]


def pick(source: object, names: str) -> Names:
    return {name: getattr(source, name) for name in names.split()}


def placeholders(module: str, names: str) -> Names:
    return {name: placeholder(f"paddle{module}.{name}") for name in names.split()}


def calls_of(fleet: _fleet.Fleet) -> Names:
    public = [name for name in dir(fleet) if not name.startswith("_")]
    return {name: getattr(fleet, name) for name in public if callable(getattr(fleet, name))}


_methods.add_methods()

PLACES = pick(_native, "CPUPlace CUDAPlace")
PROGRAMS = pick(
    _program, "Program Variable default_main_program default_startup_program program_guard"
)
EXECUTORS = pick(_executor, "CompiledProgram Executor Scope global_scope scope_guard") | {
    "BuildStrategy": _executor.Settings,
    "ExecutionStrategy": _executor.Settings,
    "cpu_places": lambda device_count=1: [_native.CPUPlace()] * device_count,
    "name_scope": lambda prefix=None: contextlib.nullcontext(),
}
DEVICES = {
    "set_device": _executor.set_device,
    "is_compiled_with_cuda": lambda: _native.cuda_device_count() > 0,
    "is_compiled_with_xpu": lambda: False,
    "is_compiled_with_custom_device": lambda device_type: False,
}
DATASETS = pick(_datasets, "DatasetFactory InMemoryDataset QueueDataset")
GENERATORS = dict.fromkeys(
    ("MultiSlotDataGenerator", "MultiSlotStringDataGenerator"), _datasets.MultiSlotDataGenerator
)
ROLE_MAKERS = pick(_fleet, "PaddleCloudRoleMaker Role UserDefinedRoleMaker") | pick(
    _native, "MPISymetricRoleMaker"
)
UNIQUE_NAMES = pick(_program.unique_name, "generate guard")
REGULARIZERS = pick(_parameters, "L1Decay L2Decay")
CORE = PLACES | pick(_readers, "EOFException") | pick(_executor, "Scope")
PARAMETERS = pick(_parameters, "ParamAttr create_parameter")
SCHEDULES = {
    name: _fluid.schedule_of(formula)
    for name, formula in pick(
        _native, "exponential_decay inverse_time_decay natural_exp_decay"
    ).items()
} | pick(_native, "piecewise_decay")
OPTIMIZERS = pick(_optimizers, "Adagrad Adam Momentum SGD")

VERSION_2: dict[str, Names] = {
    "": names_in(_math, _shapes)
    | PLACES
    | DEVICES
    | PARAMETERS
    | {dtype: dtype for dtype in ("bool", "float32", "float64", "int32", "int64")}
    | placeholders("", "load save disable_static")
    | {
        "__version__": "2.6.2",
        "Tensor": _program.Variable,
        "batch": _readers.batch,
        "enable_static": lambda: None,
        "get_default_dtype": lambda: "float32",
        "in_dynamic_mode": lambda: False,
        "seed": _program.seed,
    },
    ".base": DATASETS | PLACES | PROGRAMS | EXECUTORS | pick(_executor, "create_lod_tensor"),
    ".base.core": CORE,
    ".core": CORE,
    ".device": DEVICES,
    ".framework": PARAMETERS | PLACES,
    ".io": pick(_readers, "DataLoader Dataset IterableDataset")
    | placeholders(".io", "DistributedBatchSampler"),
    ".jit": placeholders(".jit", "save to_static"),
    ".linalg": pick(_math, "norm"),
    ".metric": pick(_static, "accuracy"),
    ".nn": names_in(_layers)
    | pick(_optimizers, "ClipGradByGlobalNorm ClipGradByNorm ClipGradByValue"),
    ".nn.layer": names_in(_layers),
    ".nn.functional": names_in(_functional),
    ".nn.initializer": pick(
        _parameters,
        "Assign Constant KaimingNormal KaimingUniform Normal "
        "TruncatedNormal Uniform XavierNormal XavierUniform",
    ),
    ".optimizer": OPTIMIZERS | pick(_optimizers, "Optimizer"),
    ".optimizer.lr": pick(
        _optimizers,
        "ExponentialDecay InverseTimeDecay LRScheduler NaturalExpDecay "
        "PiecewiseDecay PolynomialDecay StepDecay",
    ),
    ".reader": pick(_readers, "shuffle"),
    ".regularizer": REGULARIZERS,
    ".static": PROGRAMS
    | EXECUTORS
    | PARAMETERS
    | pick(_static, "accuracy auc create_global_var ctr_metric_bundle data")
    | pick(
        _saving,
        "load load_inference_model load_program_state save save_inference_model set_program_state",
    ),
    ".static.nn": pick(_static, "batch_norm continuous_value_model fc layer_norm sequence_pool")
    | {
        "embedding": _embeddings.embedding_layer(drops_column=False),
        "sparse_embedding": _embeddings.sparse_embedding,
    },
    ".tensor": names_in(_math, _shapes),
    ".utils": {"require_version": lambda min_version, max_version=None: None},
    ".utils.unique_name": UNIQUE_NAMES,
    ".distributed": DATASETS
    | pick(_fleet, "get_rank get_world_size")
    | pick(_embeddings, "CountFilterEntry ProbabilityEntry ShowClickEntry"),
    ".distributed.fleet": calls_of(_fleet.Fleet())
    | DATASETS
    | GENERATORS
    | ROLE_MAKERS
    | {"DistributedStrategy": _strategies.DistributedStrategy, "util": _fleet.Util()},
    ".distributed.fleet.base.role_maker": ROLE_MAKERS,
    ".distributed.fleet.data_generator": GENERATORS,
    ".distributed.fleet.dataset": DATASETS,
    ".distributed.fleet.metrics": names_in(_fleet_metrics),
    ".distributed.fleet.metrics.metric": names_in(_fleet_metrics),
    ".distributed.fleet.utils.fs": placeholders(
        ".distributed.fleet.utils.fs", "HDFSClient LocalFS"
    ),
    ".distributed.fleet.utils.ps_util": placeholders(
        ".distributed.fleet.utils.ps_util", "DistributedInfer"
    ),
}

TRANSPILER = ".fluid.incubate.fleet.parameter_server.distribute_transpiler"
TRANSPILER_CONFIG = pick(_strategies, "DistributeTranspilerConfig")
OLD_OPTIMIZERS = {
    name: _fluid.optimizer_of(kind) for name, kind in (OPTIMIZERS | {"Adam": _fluid.Adam}).items()
}
OLD_INITIALIZERS = pick(_parameters, "Constant Uniform") | pick(
    _fluid, "Normal TruncatedNormal Xavier"
)

VERSION_1: dict[str, Names] = {
    ".fluid": PLACES
    | PROGRAMS
    | EXECUTORS
    | DATASETS
    | TRANSPILER_CONFIG
    | pick(_parameters, "ParamAttr")
    | pick(_readers, "DataFeeder")
    | pick(_executor, "create_lod_tensor")
    | {"data": _static.data, "embedding": VERSION_2[".static.nn"]["embedding"]},
    ".fluid.clip": {
        f"GradientClipBy{kind}": getattr(_optimizers, f"ClipGradBy{kind}")
        for kind in ("GlobalNorm", "Norm", "Value")
    },
    ".fluid.compiler": EXECUTORS,
    ".fluid.contrib.layers": pick(_embeddings, "sparse_embedding")
    | pick(_static, "ctr_metric_bundle"),
    ".fluid.core": CORE,
    ".fluid.executor": EXECUTORS,
    ".fluid.framework": PROGRAMS,
    ".fluid.initializer": OLD_INITIALIZERS
    | {f"{name}Initializer": one for name, one in OLD_INITIALIZERS.items()}
    | {"NumpyArrayInitializer": _parameters.Assign},
    ".fluid.io": pick(_saving, "load_persistables save_persistables")
    | pick(_readers, "DataLoader batch shuffle")
    | {
        "save_inference_model": _saving.save_inference_folder,
        "load_inference_model": lambda dirname, executor: _saving.load_inference_model(dirname),
    },
    ".fluid.layers": names_in(_fluid)
    | SCHEDULES
    | pick(_math, "abs clip equal exp less_than log scale sqrt square tanh")
    | pick(
        _shapes, "assign cast gather ones ones_like shape slice stack transpose zeros zeros_like"
    )
    | pick(_functional, "log_loss relu sigmoid softmax_with_cross_entropy square_error_cost")
    | pick(_static, "batch_norm create_global_var layer_norm sequence_pool")
    | pick(_parameters, "create_parameter")
    | {"embedding": _embeddings.embedding_layer(drops_column=True)},
    ".fluid.optimizer": OLD_OPTIMIZERS
    | {f"{name}Optimizer": one for name, one in OLD_OPTIMIZERS.items()},
    ".fluid.param_attr": pick(_parameters, "ParamAttr"),
    ".fluid.regularizer": {
        f"{name}{ending}": lambda regularization_coeff=0.0, make=make: make(regularization_coeff)
        for name, make in REGULARIZERS.items()
        for ending in ("", "Regularizer")
    },
    ".fluid.transpiler": TRANSPILER_CONFIG,
    ".fluid.transpiler.distribute_transpiler": TRANSPILER_CONFIG,
    ".fluid.unique_name": UNIQUE_NAMES,
    ".fluid.incubate.data_generator": GENERATORS,
    ".fluid.incubate.fleet.base.role_maker": ROLE_MAKERS,
    TRANSPILER: {"fleet": _fleet.TranspilerFleet()},
    TRANSPILER + ".distributed_strategy": pick(_strategies, "StrategyFactory"),
}

MODULES = VERSION_2 | VERSION_1
