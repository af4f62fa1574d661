"""The manifests, as a real kube-apiserver judges them, and what it does not check."""

import json
import subprocess
from functools import cache
from pathlib import Path

import httpx
import pytest
import yaml

from clicklift.pipelines.cluster.graphs import compile_pipeline
from clicklift.pipelines.cluster.settings import Cluster
from clicklift.serving.hardware import GPU_VARIABLE
from stores import free_ports, program, running

INFRA = Path(__file__).parents[2] / "infra"
OVERLAYS = ("cpu", "gpu")
HINT = ".ci/programs"

# Kubeflow's own definition is not at hand, so the fields of this one kind go unchecked.
POD_DEFAULT = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: poddefaults.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PodDefault, plural: poddefaults}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@cache
def built(overlay):
    command = [program("kustomize", HINT), "build", INFRA / "kubernetes" / overlay]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def objects(overlay, *kinds):
    found = yaml.load_all(built(overlay), yaml.CSafeLoader)
    return {each["metadata"]["name"]: each for each in found if each["kind"] in kinds}


def pods(overlay):
    return {
        name: each["spec"]["template"] for name, each in objects(overlay, "Deployment", "StatefulSet").items()
    }


def selects(selector, labels):
    expressions = selector.get("matchExpressions", ())
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs a command against an API server of this test's own, with `text` as its input."""
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    store, folder = tmp_path_factory.mktemp("etcd"), tmp_path_factory.mktemp("apiserver")
    clients, peers, api = (f"://127.0.0.1:{port}" for port in free_ports(3))
    key = ec.generate_private_key(ec.SECP256R1())
    (folder / "key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )
    (folder / "tokens").write_text("tester,tester,1,system:masters\n")
    (folder / "config").write_text("{apiVersion: v1, kind: Config}")
    etcd = [program("etcd", HINT), "--unsafe-no-fsync", f"--listen-peer-urls=http{peers}"]
    etcd += [f"--initial-advertise-peer-urls=http{peers}", f"--initial-cluster=default=http{peers}"]
    etcd += [f"--{verb}-client-urls=http{clients}" for verb in ("listen", "advertise")]
    server = [
        *(program("kube-apiserver", HINT), f"--etcd-servers=http{clients}", "--cert-dir=."),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--secure-port={api.rpartition(':')[2]}", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--token-auth-file=tokens", "--authorization-mode=RBAC", f"--service-account-issuer=https{api}"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
    ]
    client = [program("kubectl", HINT), "--kubeconfig=config", "--cache-dir=cache", f"--server=https{api}"]
    client += ["--token=tester", "--certificate-authority=apiserver.crt"]

    def run(*arguments, text=None):
        return subprocess.run([*client, *arguments], input=text, cwd=folder, capture_output=True, text=True)

    def answers(address):
        return lambda: httpx.get(address, verify=False, trust_env=False).is_success

    with (
        running(etcd, store, answers(f"http{clients}/health")),
        running(server, folder, answers(f"https{api}/readyz")),
    ):
        namespace = json.dumps(objects("cpu", "Namespace")["clicklift"])
        assert run("create", "-f", "-", text=f"{POD_DEFAULT}---\n{namespace}").returncode == 0
        assert run("wait", "--for=condition=established", "crd", "--all").returncode == 0
        yield run


def test_the_api_server_accepts_both_overlays_under_the_restricted_policy(kubectl):
    strictly = (
        "apply",
        "--server-side",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
        "-f",
        "-",
    )
    for overlay in OVERLAYS:
        done = kubectl(*strictly, text=built(overlay))
        assert done.returncode == 0, done.stderr
    unsafe = built("cpu").replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    assert "would violate PodSecurity" in kubectl(*strictly, text=unsafe).stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_names_and_selectors_find_their_objects(overlay):
    templates = pods(overlay)
    for name, service in objects(overlay, "Service").items():
        assert service["spec"]["selector"].items() <= templates[name]["metadata"]["labels"].items()
        (port,), (container,) = service["spec"]["ports"], templates[name]["spec"]["containers"]
        assert container["ports"] == [{"name": port["targetPort"], "containerPort": port["port"]}]
    scaled = objects(overlay, "HorizontalPodAutoscaler")["clicklift"]["spec"]["scaleTargetRef"]
    assert "replicas" not in objects(overlay, scaled["kind"])[scaled["name"]]["spec"]
    budget = objects(overlay, "PodDisruptionBudget")["clicklift"]["spec"]["selector"]
    assert [name for name, pod in templates.items() if selects(budget, pod["metadata"]["labels"])] == [
        "clicklift"
    ]
    assert all(
        pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        for pod in templates.values()
    )
    rules = objects(overlay, "ConfigMap")["clicklift-alerts"]["data"]["rules.yaml"]
    assert rules == (INFRA / "alerts" / "rules.yaml").read_text()
    assert not objects(overlay, "Secret")


def test_the_gpu_overlay_asks_for_a_gpu_and_insists_on_it():
    (container,) = pods("gpu")["clicklift"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert {"name": GPU_VARIABLE, "value": "1"} in container["env"]
    assert container["image"].endswith("-cuda")


def test_compiled_steps_find_their_settings_and_only_the_needed_pods_reach_each_store(tmp_path):
    _, platform = yaml.load_all(
        compile_pipeline("monitoring", Cluster(), tmp_path).read_text(), yaml.CSafeLoader
    )
    step = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]["exec-submit-retraining"]
    required, _ = step["configMapAsEnv"]
    settings = objects("cpu", "ConfigMap")[required["configMapName"]]["data"]
    assert {each["configMapKey"] for each in required["keyToEnv"]} <= set(settings)
    assert Cluster().service_account in objects("cpu", "ServiceAccount")
    labels = {name: pod["metadata"]["labels"] for name, pod in pods("cpu").items()}
    labels["step"] = step["podMetadata"]["labels"]
    _, platform = yaml.load_all(
        compile_pipeline("training", Cluster(trainers=2), tmp_path).read_text(), yaml.CSafeLoader
    )
    trainer = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]["exec-train-signal"]
    labels["trainer"] = trainer["podMetadata"]["labels"]
    (default,) = objects("cpu", "PodDefault").values()
    assert selects(default["spec"]["selector"], labels["step"])
    policies = [each["spec"] for each in objects("cpu", "NetworkPolicy").values()]

    def allows(pod, direction, side, other):
        own = [
            p for p in policies if direction in p["policyTypes"] and selects(p["podSelector"], labels[pod])
        ]
        peers = [peer for p in own for rule in p.get(direction.lower(), ()) for peer in rule.get(side, ())]
        return not own or any("podSelector" in p and selects(p["podSelector"], labels[other]) for p in peers)

    assert {
        (source, target)
        for source in labels
        for target in labels
        if allows(source, "Egress", "to", target) and allows(target, "Ingress", "from", source)
    } == {
        ("clicklift", "clicklift-redis"),
        *((pod, store) for pod in ("step", "trainer") for store in ("clicklift-redis", "clicklift-mlflow")),
        ("trainer", "trainer"),
        ("clicklift-mlflow", "clicklift-postgres"),
    }
