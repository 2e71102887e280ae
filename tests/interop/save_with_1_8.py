"""Saves a model in both of Paddle 1.8's layouts, with some rows and the model's scores for them.

test_import.py runs this script with the Python that has Paddle 1.8.
"""

import sys
from unittest import mock

import numpy as np

sys.modules["cv2"] = mock.MagicMock()  # Only Paddle's image tools use OpenCV.

from paddle import fluid  # noqa: E402

layers = fluid.layers
fluid.default_startup_program().random_seed = 1
clicks = fluid.data("clicks", [-1, 1], "int64", lod_level=1)
fields = fluid.data("fields", [-1, 3], "int64")
dense = fluid.data("dense", [-1, 4])
pooled = layers.sequence_pool(layers.embedding(clicks, [10, 4], True, padding_idx=0), "sum")
rows = fluid.embedding(fields, [10, 4])
parts = [
    pooled,
    layers.reduce_sum(rows, 1),
    layers.flatten(rows),
    layers.squeeze(layers.slice(rows, [1], [0], [1]), [1]),
    layers.reduce_mean(layers.matmul(rows, rows, transpose_y=True), 2),
    layers.cast(fields, "float32") * 0.1,
]
x = layers.fc([layers.concat(parts, 1), dense], 6, act="relu")
x = layers.dropout(layers.layer_norm(layers.batch_norm(x)), 0.3)
x = layers.tanh(x) * layers.sigmoid(x) - layers.square(x) / (layers.exp(x) + 1)
x = layers.sums(layers.split(layers.sqrt(layers.clip(x, 0.1, 1.0)), 2, 1))
x = layers.transpose(layers.stack([x, x], 1), [0, 2, 1]) * layers.unsqueeze(x, [2])
output = layers.fc(layers.reshape(x, [-1, 6]), 3, act="softmax")

executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
names = ["clicks", "fields", "dense"]
fluid.io.save_inference_model("separate", names, [output], executor)
fluid.io.save_inference_model("combined", names, [output], executor, params_filename="weights")

random = np.random.RandomState(0)
ids = random.randint(0, 10, (40, 1))
feed = {"fields": random.randint(0, 10, (20, 3)), "dense": random.randn(20, 4).astype("float32")}
sequences = {"clicks": fluid.create_lod_tensor(ids, [[2] * 20], fluid.CPUPlace())}
program, _, targets = fluid.io.load_inference_model("separate", executor)
scores = executor.run(program, {**feed, **sequences}, targets)[0]
np.savez("expected.npz", clicks=ids.reshape(20, 2), scores=scores, **feed)
