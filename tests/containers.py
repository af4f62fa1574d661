"""Runs the images as the manifests and the compiled pipelines would."""

import os
import subprocess
import uuid
from contextlib import contextmanager
from unittest.mock import patch

import yaml
from kfp import components, local
from kfp.local.status import Status
from kfp.local.subprocess_task_handler import SubprocessTaskHandler

from images import LIMITS, checked, podman


class Pods:
    """Containers with a read-only root and an empty /scratch. They share artifacts and numba's cache."""

    def __init__(self, folder, environment):
        self.environment, self.logs, self._folder = environment, [], folder
        for name in ("artifacts", "numba"):
            (folder / name).mkdir()
            (folder / name).chmod(0o777)

    def command(self, image, *arguments, environment, options=()):
        artifacts = self._folder / "artifacts"
        return podman(
            *("run", "--rm", "--pull=never", *LIMITS, "--env=AWS_EC2_METADATA_DISABLED=true"),
            *("--read-only", "--read-only-tmpfs=false", "--cap-drop=all", "--security-opt=no-new-privileges"),
            *("--volume=/scratch", f"--volume={artifacts}:{artifacts}"),
            *(f"--volume={self._folder}/numba:/scratch/numba", "--log-driver=none"),
            *(f"--env={name}={value}" for name, value in environment.items()),
            *(*options, image, *arguments),
        )

    def call(self, command):
        """Whether it succeeded."""
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.logs.append(done.stdout)
        print(done.stdout[-4000:])
        return done.returncode == 0

    @contextmanager
    def lasting(self, image, environment, options=()):
        """The start of a command for a server, whose container ends with the block at the latest."""
        name = f"clicklift-test-{uuid.uuid4().hex}"
        try:
            yield self.command(image, environment=environment, options=[f"--name={name}", *options])
        finally:
            checked(podman("rm", "--force", "--volumes", "--ignore", "--time=0", name))

    def execute(self, run, until=None):
        """Executes a submitted run with KFP's local runner, a container a step.

        It ends before the step named `until`, and gives that step's command.
        """
        pipeline, platform = run.pipeline_spec["pipeline_spec"], run.pipeline_spec["platform_spec"]
        pods, held = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"], []

        def step(task):
            name = task.full_command[-1]
            environment = task.env_vars | self._given(pods[f"exec-{name.replace('_', '-')}"])
            command = self.command(task.image, *task.full_command, environment=environment)
            if name == until:
                held.append(command)
            return Status.SUCCESS if name != until and self.call(command) else Status.FAILURE

        root = self._folder / "artifacts"
        local.init(
            local.SubprocessRunner(use_venv=False), pipeline_root=str(root), workspace_root=f"{root}-unused"
        )
        loaded, mask = components.load_component_from_text(yaml.safe_dump(pipeline)), os.umask(0)
        try:
            with patch.object(SubprocessTaskHandler, "run", step):
                loaded(**run.runtime_config.parameters)
        except RuntimeError:
            if not held:
                raise
        finally:
            os.umask(mask)
        return held[0] if held else None

    def _given(self, pod):
        """The variables that the compiled pipeline asks for, and the token that the PodDefault would add."""
        sources = [*pod["configMapAsEnv"], *pod["secretAsEnv"]]
        wanted = {each["envVar"] for source in sources for each in source["keyToEnv"]}
        if "clicklift-submits-runs" in pod["podMetadata"]["labels"]:
            wanted.add("CLICKLIFT_KFP_TOKEN")
        return {name: value for name, value in self.environment.items() if name in wanted}
