"""Tests the manifests on a real API server.

There is no kubelet, so the test runs the pods' commands itself.
"""

import base64
import copy
import http.client
import json
import re
import signal

import pytest
from support import (
    JOB,
    REPOSITORY,
    TOKEN,
    expect_bits_of_calm_run,
    restarts,
    sh,
    stop_and_expect_calm_bits,
    succeeds,
    text_of,
    wait_for_text,
    wait_until,
)


@pytest.fixture
def cluster(folder, network, processes, monkeypatch):
    """Starts a Kubernetes control plane that enforces the restricted pod security standard."""
    sh("openssl genrsa -out accounts.key && echo secret,admin,1,system:masters >tokens.csv")
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    sh(
        "kubectl config set-cluster test --server https://127.0.0.1:6443 "
        "--insecure-skip-tls-verify;"
        "kubectl config set-credentials admin --token secret;"
        "kubectl config set-context test --cluster test --user admin;"
        "kubectl config use-context test"
    )
    processes.start("hub", "etcd --data-dir etcd")
    processes.start(
        "hub",
        "kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates "
        f"--advertise-address {network.address('hub')} --service-cluster-ip-range 10.96.0.0/24 "
        "--token-auth-file tokens.csv --service-account-issuer https://hub "
        "--service-account-key-file accounts.key --service-account-signing-key-file accounts.key",
    )
    wait_until("the API server", lambda: succeeds("kubectl get --raw /readyz"))
    processes.start(
        "hub",
        "kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 "
        "--controllers job,serviceaccount,deployment,replicaset",
    )
    sh("kubectl label namespace default pod-security.kubernetes.io/enforce=restricted")


def get(what):
    return json.loads(sh(f"kubectl get {what} --output json"))


def pods_of(service):
    selector = get(f"service {service}")["spec"]["selector"]
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return get(f"pods --selector {labels}")["items"]


def value_of(variable, pod, address):
    """Resolves one of a container's environment variables, as a kubelet would."""
    source = variable.get("valueFrom", {})
    if secret := source.get("secretKeyRef"):
        return base64.b64decode(get(f"secret {secret['name']}")["data"][secret["key"]]).decode()
    fields = {"status.podIP": address}
    for kind in ("annotations", "labels"):
        fields |= {f"metadata.{kind}['{k}']": v for k, v in pod["metadata"][kind].items()}
    return fields[source["fieldRef"]["fieldPath"]] if source else variable["value"]


def start_pod(processes, network, host, pod):
    """Runs a pod's command as the pod's user. Only the current folder, its volume, is writable."""
    (container,) = pod["spec"]["containers"]
    assert container["workingDir"] == container["volumeMounts"][0]["mountPath"]
    user = pod["spec"]["securityContext"]
    variables = {v["name"]: value_of(v, pod, network.address(host)) for v in container["env"]}
    confine = (
        'mount --bind "$PWD" "$PWD" && mount -o remount,bind,ro "$(stat -c %m /tmp)" && cd "$PWD" '
        f"&& exec setpriv --reuid {user['runAsUser']} --regid {user['runAsGroup']} --clear-groups "
        '--no-new-privs "$@"'
    )
    words = [
        re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word)
        for word in container["command"] + container["args"]
    ]
    return processes.start(
        host, ["unshare", "--mount", "sh", "-c", confine, "pod", *words], variables
    )


@pytest.fixture
def pods(cluster, installation):
    """Applies the manifests, and returns the Job's pods by the hosts that are to run them."""
    manifests = installation / "share/flotilla/kubernetes"
    sh(f"kubectl apply --validate=strict --warnings-as-errors -f {manifests}")
    sh(
        'echo "stringData: {token: t$(openssl rand -hex 16), serving-token: for-clients}" | '
        "kubectl patch secret flotilla-token --patch-file /dev/stdin"
    )
    wait_until("three pods", lambda: len(pods_of("flotilla")) == 3)
    return dict(
        zip("abc", sorted(pods_of("flotilla"), key=lambda p: p["spec"]["hostname"]), strict=True)
    )


def run_with_an_eviction(processes, network, pods, progress):
    """Runs the pods to their end. The master's is replaced once progress(its process) holds."""
    running = {host: start_pod(processes, network, host, pod) for host, pod in pods.items()}
    running["a"].wait_for("to resolve")
    service = get("service flotilla")
    assert service["spec"]["clusterIP"] == "None"
    names = {}
    for host, pod in pods.items():
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert pod["spec"]["subdomain"] == service["metadata"]["name"]
        names[network.address(host)] = f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}"
    network.publish(names)

    wait_until("the job's progress", lambda: progress(running["a"]))
    running["a"].child.send_signal(signal.SIGTERM)
    running["a"].expect_exit(75)
    running["a"] = start_pod(processes, network, "a", pods["a"])
    for process in running.values():
        process.expect_exit(0)


def test_the_manifests_make_pods_that_train_and_serve(pods, network, processes):
    sh("flotilla generate --rows 150000 --output data/clicks.tsv && chmod -R a+rX data")
    run_with_an_eviction(processes, network, pods, lambda pod: "epoch 1 of" in text_of(pod.log))
    assert restarts() == 1
    container = pods["a"]["spec"]["containers"][0]
    expect_bits_of_calm_run(3, " ".join(container["command"] + container["args"]))

    wait_until("a serving pod", lambda: pods_of("flotilla-serve"))
    pod = pods_of("flotilla-serve")[0]
    server = start_pod(processes, network, "b", pod)
    server.wait_for("the model is at")
    (container,) = pod["spec"]["containers"]

    def status_of(path, **headers):
        port = container["ports"][0]["containerPort"]
        connection = http.client.HTTPConnection(network.address("b"), port, timeout=60)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert status_of(container[probe]["httpGet"]["path"]) == 200
    assert status_of("/v2/models/clicks") == 401
    assert status_of("/v2/models/clicks", Authorization="Bearer for-clients") == 200
    server.child.send_signal(signal.SIGTERM)
    server.expect_exit(0)


def test_the_pods_run_a_python_program(pods, network, processes, folder):
    """The folder "site" stands for an image with the wheel, whose own command the pods run."""
    sh(f"cp -r '{REPOSITORY}/build-cluster/site' '{REPOSITORY}/examples/two_towers.py' .")
    sh("chmod -R a+rX site two_towers.py && mkdir calm")
    launch = [str(folder / "site/flotilla/bin/flotilla"), "launch"]
    program = ["--", "/usr/bin/python3", str(folder / "two_towers.py")]
    for pod in pods.values():
        (container,) = pod["spec"]["containers"]
        container["command"], container["args"] = launch, ["--start-port=6170", *program]
        container["env"].append({"name": "PYTHONPATH", "value": str(folder / "site")})
    run_with_an_eviction(processes, network, pods, lambda _: any(folder.glob("checkpoints/c*-*")))

    calm = " ".join([*launch, "--server-num 1 --worker-num 3", *program])
    sh(f"cd calm && PYTHONPATH=../site {calm} && cmp {{.,..}}/model/model.flotilla")


def pods_of_job(job, count):
    """Waits until the Job has this many pods that are not being deleted, and sorts them."""

    def live_pods():
        found = get(f"pods --selector job-name={job}")["items"]
        live = [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]
        return len(live) == count and sorted(live, key=lambda pod: pod["spec"]["hostname"])

    return wait_until(f"{count} pods of {job}", live_pods)


def scale_trainers(count):
    patch = json.dumps({"spec": {"completions": count, "parallelism": count}})
    sh(f"kubectl patch job flotilla-trainers --patch '{patch}'")
    return pods_of_job("flotilla-trainers", count)


def test_an_elastic_job_is_scaled_and_a_server_moves(pods, network, processes):
    more = "--data rows --format libsvm --min-count 2 --batch-size 4 --holdout 0 --epochs 1000000"

    def start(host, pod):
        pod = copy.deepcopy(pod)
        (container,) = pod["spec"]["containers"]
        kept = [word for word in container["args"] if not word.startswith("--data=")]
        container["args"] = kept + more.split()
        return start_pod(processes, network, host, pod)

    def name_servers(hosts):
        names = [f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}" for pod in server_pods]
        network.publish(dict(zip(map(network.address, hosts), names, strict=True)))

    def wait_for_event(words, server=1):
        wait_for_text(f"out/log/serverlog.{server}", words)

    server_pods = pods_of_job("flotilla-servers", 3)
    name_servers("abc")
    servers = [start(host, pod) for host, pod in zip("abc", server_pods, strict=True)]
    trainers = [start("c", pod) for pod in pods_of_job("flotilla-trainers", 4)]
    trainers[0].wait_for("epoch 2 of")

    scale_trainers(2)
    for trainer in trainers[2:]:
        trainer.child.send_signal(signal.SIGTERM)
    for trainer in trainers[2:]:
        trainer.expect_exit(75)

    servers[0].kill()
    servers[0] = start("hub", server_pods[0])
    wait_for_event("server 0 at flotilla-servers-0.flotilla-servers:6170 broke the connection")
    name_servers(["hub", "b", "c"])
    wait_until(
        "both copies", lambda: text_of("out/log/serverlog.1").count("server 0 has a copy") == 3
    )

    trainers[2:] = [start("b", pod) for pod in scale_trainers(6)[2:]]
    wait_until(
        "trainer 5's slice", lambda: re.search("trainer 5 .* takes", text_of("out/log/serverlog.1"))
    )
    stop_and_expect_calm_bits(servers + trainers, f"flotilla train --model dnn --slices 12 {more}")


def test_kubeflows_variables_suffice(network, processes):
    network.publish({network.address("a"): "job-master-0"})
    common = {"PADDLE_JOB_ID": "job", "PADDLE_NNODES": "3", "PYTHONUNBUFFERED": "0"} | TOKEN
    master = {"PADDLE_MASTER": f"{network.address('a')}:36543", "PADDLE_SERVER_NUM": "1"}
    worker = {"PADDLE_MASTER": "job-master-0:36543", "PADDLE_TRAINER_NUM": "1"}
    job = f"{JOB} --epochs 1"
    for host, variables in {"c": worker, "b": worker, "a": master}.items():
        processes.start(host, f"{job} --output out", common | variables)
    processes[0].expect_exit(0, "servers (0 of 1) and trainers (1 of 2)")
    processes[1].expect_exit(0, "servers (0 of 1) and trainers (1 of 2)")
    processes[2].expect_exit(0, "servers (1 of 1) and trainers (0 of 2)")
    expect_bits_of_calm_run(2, job)
