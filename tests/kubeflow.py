"""KFP's REST API on loopback. It reads and writes the published types, and refuses a field that they lack."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as api
from google.protobuf.json_format import ParseDict
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig, PipelineSpec, PlatformSpec

TOKEN = "not-a-real-secret-c41d"

_KINDS = {
    "experiments": (api.V2beta1Experiment, "experiment_id", api.V2beta1ListExperimentsResponse),
    "runs": (api.V2beta1Run, "run_id", api.V2beta1ListRunsResponse),
    "recurringruns": (api.V2beta1RecurringRun, "recurring_run_id", api.V2beta1ListRecurringRunsResponse),
}
_CODEC = api.ApiClient()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        (wanted,) = json.loads(query["filter"])["predicates"]
        assert wanted["operation"] in (api.V2beta1PredicateOperation.EQUALS, 1)  # by its name or its number
        found = [each for each in self.objects if getattr(each, wanted["key"]) == wanted["stringValue"]]
        self.answer(self.kind[2](found))

    def do_POST(self):
        body, (model, key, _) = self.rfile.read(int(self.headers["content-length"])), self.kind
        created = _CODEC.deserialize(SimpleNamespace(data=body), model.__name__)
        sent = json.loads(body)
        sent |= {name: str(value) for name, value in sent.items() if type(value) is int}  # as for any int64
        assert _CODEC.sanitize_for_serialization(created) == sent
        if model is not api.V2beta1Experiment:
            assert created.experiment_id in [each.experiment_id for each in self.server.experiments]
            _check(created.pipeline_spec, created.runtime_config.parameters)
        setattr(created, key, str(uuid.uuid4()))
        self.objects.append(created)
        self.answer(created)

    def do_DELETE(self):
        self.objects[:] = [
            each for each in self.objects if not self.path.endswith(getattr(each, self.kind[1]))
        ]
        self.answer({})

    def parse_request(self):
        super().parse_request()
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return self.answer(api.GoogleRpcStatus(code=16, message="Unauthenticated"), 401)
        name = urlsplit(self.path).path.removeprefix("/apis/v2beta1/").partition("/")[0]
        self.kind, self.objects = _KINDS[name], getattr(self.server, name)
        return True

    def answer(self, content, status=200):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(_CODEC.sanitize_for_serialization(content)).encode())

    def log_message(self, *_):
        pass


def _check(compiled, arguments):
    pipeline = ParseDict(compiled["pipeline_spec"], PipelineSpec())
    ParseDict(compiled["platform_spec"], PlatformSpec())
    ParseDict(compiled["pipeline_spec"]["deploymentSpec"], PipelineDeploymentConfig())
    for pod in compiled["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        ParseDict(pod, KubernetesExecutorConfig())
    inputs = pipeline.root.input_definitions.parameters
    assert {name for name in inputs if not inputs[name].is_optional} <= set(arguments) <= set(inputs)


@contextmanager
def kubeflow_server():
    """Its `url`, and its lists `experiments`, `runs` and `recurringruns`. It executes nothing."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update({name: [] for name in _KINDS}, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
