"""paddle.optimizer and its schedules."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _native
from ._missing import expect_defaults
from ._program import Program, Variable, building, default_startup_program, program_guard

Pairs = list[tuple[Variable, Variable]]


class LRScheduler:
    """A rate that changes only when `step` is called."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.base_lr, self.last_epoch = float(learning_rate), last_epoch
        self.step()

    def get_lr(self) -> float:
        raise NotImplementedError

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()

    def __call__(self) -> float:
        return self.last_lr


class Formula(LRScheduler):
    def __init__(
        self, rate_at: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.rate_at = rate_at
        super().__init__(rate_at(0), last_epoch)

    def get_lr(self) -> float:
        return self.rate_at(self.last_epoch)


def PiecewiseDecay(boundaries: Sequence[int], values: Sequence[float], **options: Any) -> Formula:
    return Formula(lambda t: values[bisect.bisect_right(boundaries, t)], **options)


def ExponentialDecay(learning_rate: float, gamma: float, **options: Any) -> Formula:
    return Formula(lambda t: learning_rate * gamma**t, **options)


def NaturalExpDecay(learning_rate: float, gamma: float, **options: Any) -> Formula:
    return Formula(lambda t: learning_rate * math.exp(-gamma * t), **options)


def InverseTimeDecay(learning_rate: float, gamma: float, **options: Any) -> Formula:
    return Formula(lambda t: learning_rate / (1 + gamma * t), **options)


def StepDecay(learning_rate: float, step_size: int, gamma: float = 0.1, **options: Any) -> Formula:
    return Formula(lambda t: learning_rate * gamma ** (t // step_size), **options)


def PolynomialDecay(
    learning_rate: float,
    decay_steps: int,
    end_lr: float = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
    **options: Any,
) -> Formula:
    def rate_at(t: int) -> float:
        steps = decay_steps * max(math.ceil(t / decay_steps), 1) if cycle else decay_steps
        return float((learning_rate - end_lr) * (1 - min(t, steps) / steps) ** power + end_lr)

    return Formula(rate_at, **options)


def ClipGradByValue(max: float, min: float | None = None) -> _native.GradientClip:
    return _native.GradientClip(max_value=max, min_value=min)


def ClipGradByNorm(clip_norm: float) -> _native.GradientClip:
    return _native.GradientClip(norm=clip_norm)


def ClipGradByGlobalNorm(clip_norm: float) -> _native.GradientClip:
    return _native.GradientClip(global_norm=clip_norm)


def name_of(variable: Variable | str) -> str:
    return variable if isinstance(variable, str) else variable.name


class Optimizer:
    def __init__(
        self,
        rule: Callable[..., _native.Optimizer],
        learning_rate: Any,
        parameters: Any,
        weight_decay: Any,
        grad_clip: Any,
        **options: Any,
    ) -> None:
        self._learning_rate, self._parameters = learning_rate, parameters
        if isinstance(weight_decay, int | float):
            weight_decay = _native.Regularizer(l2=weight_decay)
        # A schedule of 1.x is the engine's own, and moves with each update.
        self._is_stored = not isinstance(learning_rate, _native.LearningRate)
        rate = _native.stored_rate(self.get_lr()) if self._is_stored else learning_rate
        self.native = rule(rate, regularization=weight_decay, grad_clip=grad_clip, **options)

    def get_lr(self) -> float:
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        self._learning_rate = value

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Any = None,
        no_grad_set: Any = None,
        parameter_list: Any = None,
    ) -> tuple[list[Any], Pairs]:
        return self.minimize_with(
            self.native, loss, startup_program, parameters or parameter_list, no_grad_set
        )

    def minimize_with(
        self,
        updater: Any,
        loss: Variable,
        startup_program: Program | None,
        parameters: Any,
        no_grad_set: Any,
    ) -> tuple[list[Any], Pairs]:
        """`updater` is the engine's optimizer, or a Fleet's."""
        program = loss.program
        for stopped in no_grad_set or ():
            program.var(name_of(stopped)).stop_gradient = True
        chosen = {name_of(parameter) for parameter in parameters or self._parameters or ()}
        with program_guard(program, startup_program or default_startup_program()), building():
            pairs = [
                pair
                for pair in _native.backward(loss.native)
                if not chosen or pair[0].name in chosen
            ]
            updater.apply_gradients(pairs)
            wrapped = [(program.var(weight.name), Variable(gradient)) for weight, gradient in pairs]
            block = program.native.global_block()
            state = [
                Variable(x) for x in block.vars() if x.persistable and x.name not in program.vars
            ]
        if self._is_stored:
            rates = [x.name for x in state if x.name.startswith("learning_rate_")]
            program.feeders.append(self._rate_setter(rates[0]))
        return [], wrapped

    def _rate_setter(self, name: str) -> Callable[[_native.Scope], dict[str, Any]]:
        """Returns what brings the rate in the scope up to date, before a run."""
        last = self.get_lr()

        def set_rate(scope: _native.Scope) -> dict[str, Any]:
            nonlocal last
            # Loading, or another run of the startup program, must not overrule a schedule.
            is_overruled = (
                isinstance(self._learning_rate, LRScheduler)
                and scope.has(name)
                and np.asarray(scope.get(name)).item() != np.float32(last).item()
            )
            if is_overruled or last != self.get_lr():
                last = self.get_lr()
                scope.set(name, np.array([last], np.float32))
            return {}

        return set_rate


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        parameters: Any = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(_native.SGD, learning_rate, parameters, weight_decay, grad_clip)


class Momentum(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        momentum: float = 0.9,
        parameters: Any = None,
        use_nesterov: bool = False,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _native.Momentum,
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            momentum=momentum,
            use_nesterov=use_nesterov,
        )


class Adagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        epsilon: float = 1e-6,
        parameters: Any = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        options = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(
            _native.Adagrad, learning_rate, parameters, weight_decay, grad_clip, **options
        )


class Adam(Optimizer):
    scales_epsilon = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Any = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        expect_defaults("Adam", multi_precision=(multi_precision, False))
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": bool(lazy_mode)}
        super().__init__(
            _native.Adam,
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            scale_epsilon=self.scales_epsilon,
            **options,
        )
