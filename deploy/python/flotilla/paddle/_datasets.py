"""Paddle's datasets, and the generators that their pipe commands run."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .. import _native
from .._errors import UsageError
from ._missing import expect_defaults, refuse
from ._program import Variable


class DatasetBase:
    """Collects settings, from which the engine's dataset is made when the rows are wanted."""

    def __init__(self) -> None:
        self.batch_size, self.thread_num = 32, 1
        self.use_var: list[Variable] = []
        self.filelist: list[str] = []
        self.pipe_command = "cat"
        self.parse_ins_id = self.parse_content = False

    def init(
        self,
        batch_size: int = 1,
        thread_num: int = 1,
        use_var: Sequence[Variable] = (),
        pipe_command: str = "cat",
        input_type: int = 0,
        fs_name: str = "",
        fs_ugi: str = "",
        download_cmd: str = "cat",
    ) -> None:
        expect_defaults("a dataset", input_type=(input_type, 0), download_cmd=(download_cmd, "cat"))
        self.set_hdfs_config(fs_name, fs_ugi)
        self.update_settings(
            batch_size=batch_size, thread_num=thread_num, use_var=use_var, pipe_command=pipe_command
        )

    def update_settings(self, **settings: Any) -> None:
        for name, value in settings.items():
            if name not in vars(self):
                refuse(f"the dataset's setting {name}")
            setattr(self, name, value)

    def set_batch_size(self, batch_size: int) -> None:
        self.batch_size = batch_size

    def set_thread(self, thread_num: int) -> None:
        self.thread_num = thread_num

    def set_use_var(self, var_list: Sequence[Variable]) -> None:
        self.use_var = list(var_list)

    def set_filelist(self, filelist: Sequence[str]) -> None:
        self.filelist = list(filelist)

    def set_pipe_command(self, pipe_command: str) -> None:
        self.pipe_command = pipe_command

    def set_parse_ins_id(self, parse_ins_id: bool) -> None:
        self.parse_ins_id = parse_ins_id

    def set_parse_content(self, parse_content: bool) -> None:
        self.parse_content = parse_content

    def set_hdfs_config(self, fs_name: str | None, fs_ugi: str | None) -> None:
        if fs_name:
            refuse("an HDFS client, other than through a pipe command")

    def _set_use_ps_gpu(self, use_ps_gpu: bool) -> None:
        expect_defaults("a dataset", use_ps_gpu=(bool(use_ps_gpu), False))

    def open(self, kind: Any) -> Any:
        commands = [] if self.pipe_command.strip() == "cat" else [self.pipe_command]
        # An id and a content come first, each as a count and one word. Only dumps would use them.
        if skipped := 2 * (bool(self.parse_ins_id) + bool(self.parse_content)):
            commands = [*(f"{{ {one}\n}}" for one in commands), f"cut -d ' ' -f {skipped + 1}-"]
        schema = _native.DataSchema.of_variables([variable.native for variable in self.use_var])
        paths = [os.fspath(path) for path in self.filelist]
        return kind(schema, paths, batch_size=self.batch_size, pipe_command=" | ".join(commands))

    def for_one_pass(self) -> _native.Dataset:
        raise NotImplementedError


class QueueDataset(DatasetBase):
    def for_one_pass(self) -> _native.Dataset:
        """The pipe command runs anew in each pass, since it may draw other samples."""
        dataset: _native.Dataset = self.open(_native.QueueDataset)
        return dataset


class InMemoryDataset(DatasetBase):
    def __init__(self) -> None:
        super().__init__()
        self._loading: Future[_native.InMemoryDataset] | None = None

    def _load(self) -> _native.InMemoryDataset:
        dataset: _native.InMemoryDataset = self.open(_native.InMemoryDataset)
        dataset.load_into_memory()
        return dataset

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        loaded = self._load()
        self._loading = Future()
        self._loading.set_result(loaded)
        if is_shuffle:
            self.local_shuffle()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        loader = ThreadPoolExecutor(1)
        self._loading = loader.submit(self._load)
        loader.shutdown(wait=False)

    def wait_preload_done(self) -> None:
        self.for_one_pass()

    def for_one_pass(self) -> _native.InMemoryDataset:
        if self._loading is None:
            raise UsageError("the dataset has no rows in memory; call load_into_memory first")
        return self._loading.result()

    def release_memory(self) -> None:
        self._loading = None

    def local_shuffle(self) -> None:
        self.for_one_pass().local_shuffle()

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        if fleet is None:
            self.local_shuffle()
        else:
            self.for_one_pass().global_shuffle(fleet.meet())

    def get_memory_data_size(self, fleet: Any = None) -> int:
        return self.for_one_pass().get_memory_data_size(fleet and fleet.meet())

    get_shuffle_data_size = get_memory_data_size


class DatasetFactory:
    def create_dataset(self, datafeed_class: str = "QueueDataset") -> DatasetBase:
        kinds = {"QueueDataset": QueueDataset, "InMemoryDataset": InMemoryDataset}
        if datafeed_class not in kinds:
            refuse(f"the dataset {datafeed_class}")
        return kinds[datafeed_class]()


class MultiSlotDataGenerator:
    """A subclass's `generate_sample` turns a line into samples, each a list of (name, values)."""

    batch_size_ = 32

    def set_batch(self, batch_size: int) -> None:
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterable[Any]]:
        raise NotImplementedError(f"{type(self).__name__} has no generate_sample")

    def generate_batch(self, samples: list[Any]) -> Callable[[], Iterable[Any]]:
        return lambda: samples

    def run_from_stdin(self) -> None:
        self._write(sys.stdin)

    def run_from_memory(self) -> None:
        self._write([None])

    def _batches(self, lines: Iterable[str | None]) -> Iterator[list[Any]]:
        batch = []
        for line in lines:
            for sample in self.generate_sample(line)():
                if sample is not None:
                    batch.append(sample)
                if len(batch) == self.batch_size_:
                    yield batch
                    batch = []
        if batch:
            yield batch

    def _write(self, lines: Iterable[str | None]) -> None:
        for batch in self._batches(lines):
            sys.stdout.write("".join(map(self._gen_str, self.generate_batch(batch)())))

    def _gen_str(self, sample: Iterable[tuple[str, Sequence[Any]]]) -> str:
        words = []
        for _, values in sample:
            words.append(len(values))
            words += values
        return " ".join(map(str, words)) + "\n"
