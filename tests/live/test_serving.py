"""`flotilla serve` over HTTP. tests/python/test_serving.py has gRPC, and programs' own models."""

import gzip
import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest
from live import Server, columns_of, tensor, wait_until
from sales import refusal, sales, scores, succeed, train, with_column, write, write_csv

ROWS = with_column(sales(300), "tags", lambda n, _: "|".join(f"t{n % k}" for k in (2, 3)[: n % 3]))
ROWS = with_column(ROWS, "user", lambda n, _: 2**62 + n % 7)
OPTIONS = "--dense price --multi-valued tags --model deepfm --min-count 1 --epochs 1"
INFER = "/v2/models/sales/infer"


def train_sales(options="", output="out"):
    words = f"train --holdout 0 --data rows.csv {OPTIONS} {options} --output {output} --overwrite"
    succeed(words)


@pytest.fixture
def model(running):
    write_csv("rows.csv", ROWS)
    train_sales()
    return [float(score) for score in scores("rows.csv")]


def test_every_way_to_send_a_column_gives_predicts_bits(running, model):
    server = Server(running)
    assert server.scores(columns_of(ROWS)) == model
    prices = [row["price"] for row in ROWS]
    as_float32 = struct.unpack("300f", struct.pack("300f", *prices))
    typed = [
        tensor("USER", [row["user"] for row in ROWS], "INT64"),
        tensor("shop", [[row["shop"]] for row in ROWS], shape=[300, 1]),
        tensor("tags", [[*row["tags"].split("|"), None][:2] for row in ROWS], shape=[300, 2]),
    ]
    for datatype, data in (("FP64", prices), ("FP32", prices), ("FP32", as_float32)):
        assert server.scores([*typed, tensor("price", data, datatype)]) == model

    price = {"name": "price", "datatype": "FP32", "shape": [300]}
    head = json.dumps({"inputs": [*typed, price | {"parameters": {"binary_data_size": 1200}}]})
    headers = {"Inference-Header-Content-Length": len(head), "Content-Encoding": "gzip"}
    body = gzip.compress(head.encode() + struct.pack("300f", *prices))
    assert json.loads(server.call(INFER, body, headers)[1])["outputs"][0]["data"] == model


def test_one_user_is_ranked_against_many_items_and_missing_values_are_as_in_a_file(running, model):
    server = Server(running)
    rows = [row | {"user": ROWS[0]["user"], "price": ""} for row in ROWS]
    printed = scores(f"{write_csv('one.csv', rows)} --allow-drift price")
    expected = [float(score) for score in printed]
    items = [column for column in columns_of(rows) if column["name"] in ("shop", "tags")]
    user = tensor("user", [ROWS[0]["user"]], "UINT64")
    for missing in (tensor("price", [""]), tensor("price", [None], "FP32")):
        assert server.scores([*items, user, missing]) == expected
    assert server.scores([*items, user, tensor("price", [float("nan")], "FP64")]) == expected


def test_classes_and_ids_with_values_are_served(running):
    write("rows", "".join(f"{'abc'[n % 3]} {n % 3}:1 {3 + n % 5}:0.5\n" for n in range(90)))
    train("rows", "--format libsvm --loss softmax --epochs 2")
    printed = [line.split() for line in succeed("predict --model-dir out --data rows").split("\n")]
    reply = Server(running).reply([tensor("features", ["0:1 3:0.5", "1:1  4:0.5"])])
    classes, probabilities = reply["outputs"]
    assert (classes["name"], classes["data"]) == ("class", [printed[0][0], printed[1][0]])
    assert probabilities["shape"] == [2, 3]
    assert probabilities["data"] == [float(p) for line in printed[:2] for p in line[1:]]


def test_a_bad_request_is_told_its_column_and_limits_hold(running, model):
    server = Server(running, "--max-rows 10 --max-bytes 4000")
    good = columns_of(ROWS[:3])

    def with_input(changed):
        return [column for column in good if column["name"] != changed["name"]] + [changed]

    for status, words, inputs in [
        (400, "row 2, column 'price': 'x'", with_input(tensor("price", ["1", "x", "3"]))),
        (400, "lacks the column 'shop'", [one for one in good if one["name"] != "shop"]),
        (400, "no column 'prize'", with_input(tensor("prize", ["1"]))),
        (400, "'shop' comes twice", [*good, tensor("shop", ["s1"])]),
        (400, "'shop' has 2 rows", with_input(tensor("shop", ["a", "b"]))),
        (400, "'shop' has 2 elements", with_input(tensor("shop", ["a", "b"], shape=[3]))),
        (400, "'shop' takes one value", with_input(tensor("shop", ["a", "b"], shape=[1, 2]))),
        (400, "'shop' has the datatype 'STR'", with_input(tensor("shop", ["a"], "STR"))),
        (400, "'shop' has '{'", with_input(tensor("shop", [{}]))),
        (400, "in the input 'shop'", with_input(tensor("shop", ["a"], shape=["one"]))),
        (413, "'shop' has 11 rows", with_input(tensor("shop", ["a"] * 11))),
        (413, "'tags'", with_input(tensor("tags", [], shape=[2, 2**62]))),
        (413, "limit of 4000 bytes", with_input(tensor("shop", ["a" * 300_000]))),
    ]:
        found, reply = server.infer(inputs)
        assert found == status and words in reply["error"], reply
    for body in ("", "[]", '{"inputs": [', '{"inputs": []} 1'):
        assert server.call(INFER, body)[0] == 400
    assert server.call(INFER, gzip.compress(b" " * 10**6), {"Content-Encoding": "gzip"})[0] == 413
    assert server.call(INFER, iter([b" " * 3000] * 2))[0] == 413
    for path in ("/v2/models/other/infer", "/v2/models/sales/versions/0/infer", "/infer"):
        assert server.call(path, "{}")[0] == 404
    assert server.scores(good) == model[:3]
    metrics = server.call("/metrics")[1]
    assert 'requests_total{protocol="http",status="413",model="sales"} 5\n' in metrics
    assert 'rows_total{model="sales"} 3\n' in metrics


def test_overload_is_refused_and_sigterm_finishes_what_is_in_flight(running, model):
    server = Server(running, "--threads 1 --max-waiting 1")
    large = json.dumps({"inputs": columns_of(ROWS * 30)})
    statuses = Counter()

    def press():
        while not (statuses[503] and statuses[200]):
            statuses[server.call(INFER, large)[0]] += 1

    clients = [threading.Thread(target=press, daemon=True) for _ in range(6)]
    for client in clients:
        client.start()
    wait_until("a refusal", lambda: not any(client.is_alive() for client in clients))
    assert statuses.keys() == {200, 503}

    body = json.dumps({"inputs": columns_of(ROWS)}).encode()
    slow = socket.create_connection(("127.0.0.1", server.port))
    head = f"POST {INFER} HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
    slow.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
    assert b"100 Continue" in slow.recv(100)
    server.process.send_signal(signal.SIGTERM)

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    wait_until("the port to close", is_closed)
    slow.sendall(body)
    response = http.client.HTTPResponse(slow)
    response.begin()
    assert json.load(response)["outputs"][0]["data"] == model
    assert server.process.wait(60) == 0


def test_a_replaced_model_is_followed_and_a_damaged_one_never_served(running, model):
    train_sales("--seed 1", "other")
    Path("served").mkdir()
    server = Server(running, model_dir="served")
    assert server.call("/v2/health/live")[0] == 200
    assert server.call("/v2/health/ready")[0] == server.infer(columns_of(ROWS))[0] == 503
    shutil.copy("out/model/model.flotilla", "served")
    first = wait_until("the model", server.version)
    assert server.call("/v2/health/ready")[0] == server.call("/v2/models/sales/ready")[0] == 200

    whole = Path("other/model/model.flotilla").read_bytes()
    for count, damaged in enumerate((whole[:-9], whole[:-999] + b"x" + whole[-998:]), 1):
        write("served/model.flotilla", damaged)
        wait_until("a refusal", lambda n=count: server.log.count("is damaged") >= n)
        assert server.scores(columns_of(ROWS)) == model
    assert "is damaged" in refusal("serve --model-dir served --name sales --port 0")
    write("served/model.flotilla", whole)
    wait_until("the other model", lambda: server.version() != first)
    assert server.scores(columns_of(ROWS)) == [float(s) for s in scores("rows.csv", "other")]


@pytest.mark.long_training
def test_a_mapped_model_takes_no_memory_and_survives_being_written_over(running):
    rows = [{"label": n % 2, "user": f"u{n}"} for n in range(3000)]
    write_csv("rows.csv", rows)
    succeed("train --data rows.csv --model fm --embedding-dim 4096 --min-count 1 --epochs 1 "
            "--optimizer sgd --no-checkpoints --output out")  # fmt: skip
    path = Path("out/model/model.flotilla")
    server = Server(running)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("RssAnon:")[1].split()[0]) * 1024 < path.stat().st_size / 2
    expected = server.scores(columns_of(rows[:256]))
    whole = path.read_bytes()
    os.truncate(path, 0)
    assert server.infer(columns_of(rows[:256]))[0] == 503
    path.write_bytes(whole)
    wait_until("the model", lambda: server.infer(columns_of(rows[:1]))[0] == 200)
    assert server.scores(columns_of(rows[:256])) == expected


def test_beyond_loopback_it_needs_a_token_or_tls(running, model):
    assert "FLOTILLA_JOB_TOKEN" in refusal(
        "serve --model-dir out --name sales --port 0 --host 0.0.0.0", code=2
    )
    server = Server(running, variables={"FLOTILLA_JOB_TOKEN": "secret"})
    for given in ("", "Bearer secreT", "Bearer", "secret"):
        assert server.infer(columns_of(ROWS), headers={"Authorization": given})[0] == 401
    assert server.call("/v2/models/sales")[0] == 401
    assert server.call("/v2/health/ready")[0] == server.call("/metrics")[0] == 200
    server.reply(columns_of(ROWS), headers={"Authorization": "Bearer secret"})
    assert "in use" in refusal(f"serve --model-dir out --name sales --port {server.port}")

    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, more in (("ca", ""), ("own", signed), ("stranger", "")):
        words = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(words.split(), check=True, capture_output=True)
    files = {"CA": "ca.pem", "CERT": "own.pem", "KEY": "own.key"}
    server = Server(running, variables={f"FLOTILLA_TLS_{k}": v for k, v in files.items()})
    for name, status in ((None, 401), ("stranger", 401), ("own", 200)):
        context = ssl.create_default_context(cafile="ca.pem")
        if name:
            context.load_cert_chain(f"{name}.pem", f"{name}.key")
        secure = http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
        assert server.infer(columns_of(ROWS), connection=secure)[0] == status
