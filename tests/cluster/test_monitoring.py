"""Checks the servers' metrics and health service with Prometheus's and gRPC's own clients."""

import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import JOB, TOKEN, sh, succeeds, wait_until


@pytest.fixture
def host(network, processes):
    """Starts a job on IPv6 whose metrics are on IPv4, and returns its IPv6 host."""
    host = f"[{network.address6('a')}]"
    options = f"--master {host}:6169 --server-num 2 --worker-num 2 --start-port 6170"
    command = f"{JOB} --epochs 1000000 --mode async --output out {options} --metrics-port 9170"
    processes.start("a", command, TOKEN | {"FLOTILLA_METRICS_HOST": "a"}).wait_for("epoch 3 of")
    return host


def test_promtool_accepts_the_metrics(host):
    def page(port):
        with urllib.request.urlopen(f"http://a:{port}/metrics", timeout=30) as answer:
            return answer.read().decode()

    wait_until("a first step", lambda: 'flotilla_updates_total{server="1"} 0' not in page(9171))
    for port in (9170, 9171):
        assert "flotilla_staleness_updates_sum" in page(port)
        sh("promtool check metrics", input=page(port))
    assert not succeeds("echo 'flotilla_steps_total 1' | promtool check metrics")


def test_grpcs_health_client_is_answered_by_the_master_and_the_servers(host):
    for port in (6169, 6170, 6171):
        with grpc.insecure_channel(f"{host}:{port}") as channel:
            health = health_pb2_grpc.HealthStub(channel)
            for service in ("", "flotilla.ParameterServer"):
                answer = health.Check(health_pb2.HealthCheckRequest(service=service), timeout=30)
                assert answer.status == answer.SERVING
            with pytest.raises(grpc.RpcError) as unknown:
                health.Check(health_pb2.HealthCheckRequest(service="other"), timeout=30)
            assert unknown.value.code() == grpc.StatusCode.NOT_FOUND
            with pytest.raises(grpc.RpcError) as watch:
                next(health.Watch(health_pb2.HealthCheckRequest(), timeout=30))
            assert watch.value.code() == grpc.StatusCode.UNIMPLEMENTED
