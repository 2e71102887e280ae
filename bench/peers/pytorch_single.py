"""Times PyTorch in one process, with sparse gradients and its batches ready in host memory."""

import time

import setting
import torch
from setting import Rows, Task


def main(task: Task) -> None:
    torch.manual_seed(0)
    has_gpu = task.device == "cuda"
    if not has_gpu:
        torch.set_num_threads(setting.CORES)
    table = torch.nn.Embedding(setting.TABLE_ROWS, setting.WIDTH, sparse=True).to(task.table_device)
    torch.nn.init.uniform_(table.weight, -setting.INITIAL_RANGE, setting.INITIAL_RANGE)
    sizes = [setting.SLOTS * setting.WIDTH + setting.DENSE_INPUTS, *task.hidden, 1]
    layers = []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):
        layer = torch.nn.Linear(inputs, outputs)
        torch.nn.init.xavier_uniform_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
        layers += [layer, torch.nn.ReLU(inplace=True)]
    tower = torch.nn.Sequential(*layers[:-1]).to(task.device)
    # The fused kernel takes only dense gradients, so the table cannot use it. On a GPU the tower
    # does not need it, because the default kernel there also updates all parameters at once.
    optimizers = [
        torch.optim.Adagrad(
            part.parameters(),
            lr=setting.LEARNING_RATE,
            initial_accumulator_value=setting.INITIAL_ACCUMULATOR
            * (setting.BATCH_SIZE / task.batch_size) ** 2,
            fused=(part is tower and not has_gpu) or None,
        )
        for part in (table, tower)
    ]

    def logits(ids: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        rows = table(ids.to(task.table_device, non_blocking=True)).flatten(1).to(task.device)
        return tower(torch.cat([rows, dense.to(task.device, non_blocking=True)], 1))

    train, test = Rows.load(task.train), Rows.load(task.test)
    columns = [torch.from_numpy(part) for part in (train.ids, train.dense, train.labels)]
    columns = [column.pin_memory() if has_gpu else column for column in columns]
    batches = list(zip(*(column.split(task.batch_size) for column in columns), strict=True))
    if has_gpu:  # Start cuBLAS before the timing begins, as Flotilla does.
        logits(*batches[0][:2]).sum().backward()
        for optimizer in optimizers:
            optimizer.zero_grad()
        torch.cuda.synchronize()
    start = time.monotonic()
    for step, (ids, dense, labels) in enumerate(batches * task.epochs):
        labels = labels.to(task.device, non_blocking=True)
        warmup = min(1, (step + 1) / (setting.WARMUP_STEPS + 1))
        torch.nn.functional.binary_cross_entropy_with_logits(logits(ids, dense), labels).backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = warmup * setting.LEARNING_RATE
            optimizer.step()
            optimizer.zero_grad()
    if has_gpu:
        torch.cuda.synchronize()
    seconds = time.monotonic() - start
    with torch.no_grad():
        scores = logits(torch.from_numpy(test.ids), torch.from_numpy(test.dense))
    task.report(len(train.labels) * task.epochs, seconds, scores.cpu().numpy())


if __name__ == "__main__":
    main(Task.from_command_line())
