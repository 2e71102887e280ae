"""`flotilla train` as a function."""

import os
from pathlib import Path

from . import _native
from ._calls import interruptibly
from ._cluster import train_on_cluster
from ._data import Data, has_table, native_data
from ._errors import UsageError
from ._folder import ModelFolder
from ._logging import log_level_for_call
from ._model import Model
from ._notebook import ProgressBar
from ._options import arguments_of


def train(
    data: Data, *, eval_data: Data | None = None, log_level: str | None = None, **options: object
) -> Model:
    """Trains the model that the command `flotilla train` would, and returns it.

    Args:
        data: A table, such as a data frame; or a path, a glob, a folder or a list of these.
        eval_data: Test data of the same kinds, which is scored and never trained on.
        log_level: For this call, what `set_log_level` sets.
        **options: The command's options, with `_` for `-`. The usual ones are these:

            model: "lr", "fm", "dnn", "wide-deep", "deepfm" or "dcn". It is required.
            label: The column to predict, or a list of them.
            dense: The columns of numbers. In a table, floats are numbers anyway, and
                whole numbers are categories unless they are named here.
            ignore: The columns to leave out.
            loss: "logistic" (the default), "squared" or "softmax".
            epochs: The most passes. By default training decides.
            server_num, worker_num: Train on that many processes of this machine.
            output: The folder for the model, the report and the checkpoints. The same call
                resumes from it. Without it, the model lasts as long as the result, unless
                it is saved.
            init_from: A `Model` or an output folder to go on from.

    Raises:
        UsageError: If an option is unknown or wrong.
        DataError: If a row is bad. On a cluster that is a plain `Error`.
    """
    arguments = arguments_of(options)
    with log_level_for_call(log_level) as level:
        training = _native.Training(arguments)
        named = os.fsdecode(training.output)
        folder = ModelFolder(Path(named)) if named else ModelFolder.temporary()
        output = os.fsencode(folder.path)
        bar = ProgressBar()
        try:
            if training.is_cluster:
                if options.get("pipe_command") and has_table(data, eval_data):
                    raise UsageError(
                        "--pipe-command is for files, and cannot read a table in memory"
                    )
                bar.show(None, "Training")
                last = [b"--output=" + output, f"--log-level={level}".encode()]
                train_on_cluster(data, eval_data, arguments + last)
            else:
                train_here(training, data, eval_data, output, bar)
        except BaseException:
            bar.show(0, "Stopped")
            raise
        bar.show(1, "Done")
    return Model(folder)


def train_here(
    training: _native.Training, data: Data, eval_data: Data | None, output: bytes, bar: ProgressBar
) -> None:
    def show_progress() -> None:
        if status := training.status:
            share, epoch, epochs = status
            bar.show(share, f"Epoch {epoch} of at most {epochs}")

    rows = native_data(data)
    eval_rows = None if eval_data is None else native_data(eval_data)
    interruptibly(lambda stop: training.run(rows, eval_rows, output, stop), show_progress)
