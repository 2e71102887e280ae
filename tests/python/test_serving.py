"""NVIDIA's client, as it comes, calls the wheel's `flotilla serve` over both protocols."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import flotilla as fl
import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROTOCOLS = [tritonclient.http, tritonclient.grpc]


@contextlib.contextmanager
def clients_of(model_dir, **variables):
    command = [Path(sys.executable).with_name("flotilla"), "serve", "--model-dir", model_dir]
    command += ["--name", "m", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | variables
    ) as server:
        try:
            log = ""
            while "the model is at" not in log:
                line = server.stderr.readline()
                assert line, log
                log += line
            grpc_address, http_address = re.findall(r"127\.0\.0\.1:\d+", log)
            with (
                tritonclient.http.InferenceServerClient(http_address) as http,
                tritonclient.grpc.InferenceServerClient(grpc_address) as grpc,
            ):
                yield list(zip(PROTOCOLS, (http, grpc), strict=True))
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def token():
    """The client adds to the headers that it is given, so each call gets its own."""
    return {"authorization": "Bearer secret"}


def inputs_for(protocol, arrays, **options):
    inputs = []
    for name, array in arrays.items():
        inputs.append(protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, **options)
    return inputs


def test_columns_of_any_type_get_predicts_bits():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": random.lognormal(size=500).astype(np.float32),
            "item": random.integers(0, 50, 500).astype(np.int32),
            "city": random.choice(["Oslo", "Åbo", "東京"], 500),
            "is_new": random.random(500) < 0.5,
        }
    )
    frame.loc[3, "price"] = np.nan
    model = fl.train(frame.assign(label=frame["item"] % 2), model="deepfm", epochs=1)
    expected = model.predict(frame)
    arrays = {name: frame[name].to_numpy(object if name == "city" else None) for name in frame}
    with clients_of(model, FLOTILLA_JOB_TOKEN="secret") as clients:
        for protocol, client in clients:
            assert client.is_server_live() and client.is_server_ready()
            assert client.is_model_ready("m") and not client.is_model_ready("other")
            as_json = {"as_json": True} if protocol is tritonclient.grpc else {}
            assert client.get_server_metadata(headers=token(), **as_json)["name"] == "flotilla"
            described = client.get_model_metadata("m", headers=token(), **as_json)
            assert [spec["name"] for spec in described["inputs"]] == list(frame)
            (version,) = described["versions"]

            inputs = inputs_for(protocol, arrays)
            result = client.infer("m", inputs, version, request_id="7", headers=token())
            assert result.as_numpy("score").tobytes() == expected.tobytes()
            reply = result.get_response(**as_json)
            assert (reply["model_version"], reply["id"]) == (version, "7")
            with pytest.raises(InferenceServerException, match="Bearer"):
                client.infer("m", inputs)
            with pytest.raises(InferenceServerException, match="lacks the column 'price'"):
                client.infer("m", inputs[1:], headers=token())

        protocol, client = clients[0]
        result = client.infer(
            "m",
            inputs_for(protocol, arrays, binary_data=False),
            outputs=[protocol.InferRequestedOutput("score", binary_data=False)],
            headers=token(),
            request_compression_algorithm="deflate",
        )
        assert result.as_numpy("score").tobytes() == expected.tobytes()


def test_a_programs_own_model_is_served_by_its_feeds():
    main, startup = fl.Program(), fl.Program()
    with fl.program_guard(main, startup), fl.scope_guard(fl.Scope()):
        items = fl.layers.data("items", [-1, 1], "int64", lod_level=1)
        user = fl.layers.data("user", [-1, 3], "float32")
        pooled = fl.layers.sequence_pool(fl.layers.embedding(items, [9, 3]), "sum")
        score = fl.layers.fc(fl.layers.concat([pooled, user], 1), 2)
        test = main.clone(for_test=True)
        fl.SGD(0.1).minimize(fl.layers.mean(score))
        executor = fl.Executor()
        executor.run(startup)
        ids = np.array([[1, 2], [3, 4], [5, 5]])
        one_user = np.array([[0.5, -1, 2]], np.float32)
        feed = {"items": fl.Ragged(ids.reshape(-1, 1), [0, 2, 4, 6]), "user": one_user.repeat(3, 0)}
        executor.run(main, feed, [])
        fl.save_inference_model("own", [items, user], [score])
        (expected,) = executor.run(test, feed, [score])
        assert len(set(expected[:, 0])) == 3
    with clients_of("own") as clients:
        for protocol, client in clients:
            for given in (ids, np.array(["1 2", "3 4", "5 5"], object)):
                inputs = inputs_for(protocol, {"items": given, "user": one_user})
                found = client.infer("m", inputs).as_numpy(score.name)
                np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
            with pytest.raises(InferenceServerException, match="the input 'user': row 1 has 2"):
                client.infer("m", inputs_for(protocol, {"items": ids, "user": one_user[:, :2]}))
