"""Makes Paddle's tree of modules from a table of their names."""

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from ._missing import lack_of

ROOT = "flotilla.paddle"

# The keys are what follows "paddle", such as ".nn.functional".
_modules: dict[str, ModuleType] = {}


def module_at(path: str) -> ModuleType:
    if path in _modules:
        return _modules[path]

    def missing(name: str) -> NoReturn:
        raise AttributeError(lack_of(f"paddle{path}.{name}"))

    module = _modules[path] = sys.modules.setdefault(ROOT + path, ModuleType(ROOT + path))
    vars(module).setdefault("__path__", [])
    vars(module)["__getattr__"] = missing
    if path:
        parent, _, name = path.rpartition(".")
        setattr(module_at(parent), name, module)
    return module


def build(table: Mapping[str, Mapping[str, Any]]) -> None:
    for path, names in table.items():
        vars(module_at(path)).update(names)


class MissingModuleFinder:
    """Is asked only for what `take_the_name_paddle` has not put in sys.modules."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # `from paddle import name` asks under the package's own name.
        name = name.removeprefix("flotilla.")
        if name.startswith("paddle.") and not name.startswith("paddle._"):
            raise ImportError(lack_of(name))
        return None


def take_the_name_paddle() -> None:
    sys.modules.update({"paddle" + path: module for path, module in _modules.items()})
    sys.meta_path.insert(0, MissingModuleFinder())
