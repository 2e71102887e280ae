"""Saves and loads what a program stores, in Paddle's files."""

import os
import shutil
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from .. import _native
from .._data import StrPath, make_temporary_folder
from .._errors import DataError
from ._executor import StoredTensor, global_scope, program_of
from ._missing import expect_defaults, refuse, warn
from ._pickles import Arrays, read_arrays, write_arrays
from ._program import Program, Variable, program_guard
from ._shapes import listed

SUFFIXES = (".pdparams", ".pdopt", ".pdmodel")
ELEMENT_NUMBERS = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6}


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that is there already stays whole until the new one is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_at(prefix: StrPath, suffix: str) -> Path:
    path = os.fspath(prefix)
    return Path((os.path.splitext(path)[0] if path.endswith(SUFFIXES) else path) + suffix)


def stored_variables(program: Program) -> list[Variable]:
    return [variable for variable in program.list_vars() if variable.persistable]


def is_parameter(variable: Variable) -> bool:
    """Paddle counts batch_norm's averages among the parameters."""
    return variable.declare is not None or variable.name.endswith((".w_1", ".w_2"))


def tensor_of(variable: Variable) -> StoredTensor:
    if variable.native.is_table and not variable.height:
        refuse(f"a matrix for {variable.name!r}, whose ids have no bound; use Fleet to save it")
    return StoredTensor(global_scope().native, variable.name, variable)


def lead_of(variable: Variable) -> Any:
    """Returns the factor by which an optimizer's state is ahead of Paddle's."""
    return variable.native.attrs.get("lead_over_paddle", 1)


def state_of(program: Program) -> Arrays:
    """Leaves out the optimizer's state if servers hold it."""
    state = {}
    for variable in stored_variables(program):
        if is_parameter(variable) or global_scope().native.has(variable.name):
            values = np.asarray(tensor_of(variable))
            state[variable.name] = values if lead_of(variable) == 1 else values / lead_of(variable)
    return state


def save(program: Any, model_path: StrPath, protocol: int = 4) -> None:
    own = program_of(program)
    state = state_of(own)
    parameters = {name: state.pop(name) for name in list(state) if is_parameter(own.var(name))}
    for suffix, arrays in ((".pdparams", parameters), (".pdopt", state)):
        with replacing(file_at(model_path, suffix)) as file:
            write_arrays(arrays, file)
    with replacing(file_at(model_path, ".pdmodel")) as file:
        file.write(own.native.serialize())


def load_program_state(model_path: StrPath, var_list: Any = None) -> Arrays:
    state = read_arrays(file_at(model_path, ".pdparams"))
    if file_at(model_path, ".pdopt").exists():
        state |= read_arrays(file_at(model_path, ".pdopt"))
    return state


def set_program_state(program: Any, state_dict: Mapping[str, Any]) -> None:
    """Sets nothing unless all fits."""
    values = {}
    for variable in stored_variables(program_of(program)):
        if variable.name not in state_dict:
            continue
        given = np.asarray(state_dict[variable.name])
        # Paddle's single numbers may have no dimension, and an AUC's counts may have spare room.
        is_spare = variable.name.startswith("_generated_var_") and given.size > np.prod(
            variable.shape
        )
        if given.shape != variable.shape and (
            given.size == np.prod(variable.shape) == 1 or is_spare
        ):
            given = given.ravel()[: np.prod(variable.shape)].reshape(variable.shape)
        if given.shape != variable.shape:
            raise DataError(
                f"{variable!r} cannot take saved values of the shape {list(given.shape)}"
            )
        values[variable] = (given * lead_of(variable)).astype(variable.dtype)
    for variable, value in values.items():
        tensor_of(variable).set(value)


def load(program: Any, model_path: StrPath, executor: Any = None, var_list: Any = None) -> None:
    state = load_program_state(model_path)
    wanted = var_list or program_of(program).all_parameters()
    if missing := [variable.name for variable in wanted if variable.name not in state]:
        raise DataError(f"{os.fspath(model_path)!r} has no values for {', '.join(missing)}")
    set_program_state(program, {x.name: state[x.name] for x in var_list} if var_list else state)


def save_inference_model(
    path_prefix: StrPath,
    feed_vars: Any,
    fetch_vars: Any,
    executor: Any,
    program: Program | None = None,
) -> None:
    own = program or listed(fetch_vars)[0].program
    feeds, targets = (
        [own.var(getattr(x, "name", x)) for x in listed(given)] for given in (feed_vars, fetch_vars)
    )
    Path(path_prefix).parent.mkdir(parents=True, exist_ok=True)
    folder = make_temporary_folder()
    try:
        _native.save_inference_model(
            folder,
            [x.native for x in feeds],
            [x.native for x in targets],
            scope=own.scope or global_scope().native,
        )
        add_untrained_rows(folder, own)
        names = {x.native.name: x.name for x in feeds if x.native.name != x.name}
        _native.export_model(folder, path_prefix, format="paddle", overwrite=True, feed_names=names)
    finally:
        shutil.rmtree(folder)
    if any(x.native.is_table and not x.height for x in own.all_parameters()):
        warn(f"this model takes row numbers in place of ids; {path_prefix}.ids.npy lists the ids")


def add_untrained_rows(folder: Path, program: Program) -> None:
    """Completes the saved tables that stand for matrices."""
    tables = [x for x in program.all_parameters() if x.height]
    if not tables:
        return
    model = _native.load_inference_model(folder)
    block = model.program.global_block()
    for table in tables:
        if block.has_var(table.name):
            StoredTensor(model.scope, table.name, table).set(tensor_of(table))
    feeds = [block.var(name) for name in model.feed_names]
    _native.save_inference_model(folder, feeds, model.targets, scope=model.scope)


def load_inference_model(path_prefix: StrPath, executor: Any = None) -> list[Any]:
    model = _native.load_inference_model(Path(path_prefix))
    program = Program(model.program)
    program.scope = model.scope
    with program_guard(program):
        for name in model.feed_names:
            Variable(model.program.global_block().var(name))
        return [program, model.feed_names, [Variable(target) for target in model.targets]]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def write_tensor(values: npt.NDArray[Any], file: BinaryIO) -> None:
    """trainer/paddle/tensor_file.h describes the format."""
    description = b"\x08" + varint(ELEMENT_NUMBERS[values.dtype.name])
    description += b"".join(b"\x10" + varint(size) for size in values.shape)
    file.write(struct.pack("<IQII", 0, 0, 0, len(description)) + description)
    file.write(np.ascontiguousarray(values).data)


def save_persistables(
    executor: Any, dirname: StrPath, main_program: Any = None, filename: None = None
) -> None:
    """Writes a file for each variable, as 1.x does."""
    expect_defaults("save_persistables", filename=(filename, None))
    for name, values in state_of(program_of(main_program)).items():
        with replacing(Path(dirname, name)) as file:
            write_tensor(values, file)


def load_persistables(
    executor: Any, dirname: StrPath, main_program: Any = None, filename: None = None
) -> None:
    expect_defaults("load_persistables", filename=(filename, None))
    program, scope = program_of(main_program), global_scope().native
    # The engine loads into variables that exist, so those that do not are first initialised.
    if absent := [x.name for x in stored_variables(program) if not scope.has(x.name)]:
        fresh = _native.Scope()
        _native.Executor(scope=fresh).run((program.startup or program).native)
        for name in absent:
            scope.set(name, fresh.get(name))
    _native.load_persistables(Path(dirname), program.native, scope)


def save_inference_folder(
    dirname: StrPath,
    feeded_var_names: Sequence[str],
    target_vars: Any,
    executor: Any,
    main_program: Program | None = None,
) -> None:
    """Writes the folder of 1.x, but with all parameters in the file `__params__`."""
    prefix = Path(dirname, "model")
    save_inference_model(prefix, feeded_var_names, target_vars, executor, main_program)
    prefix.with_suffix(".pdmodel").replace(prefix.with_name("__model__"))
    prefix.with_suffix(".pdiparams").replace(prefix.with_name("__params__"))
