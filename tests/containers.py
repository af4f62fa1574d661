"""Builds the images with podman, and runs them as the manifests and the compiled pipelines would."""

import ast
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml
from kfp import components, local
from kfp.local.status import Status
from kfp.local.subprocess_task_handler import SubprocessTaskHandler

from stores import program

_BASE = "localhost/clicklift-test-base"
# For machines without systemd, or that may not raise their limits.
_PODMAN = ("--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none")
_LIMITS = ("--network=host", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")


def podman(*arguments):
    return [program("podman", ".ci/programs"), *_PODMAN, *map(str, arguments)]


def image(target):
    return f"localhost/clicklift-{target}:python3.11-test"


def checked(command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def build_images(*targets):
    """They start from Debian's packages, so no image registry is needed."""
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(podman("image", "exists", _BASE)).returncode:
            packages = "--include=python3,python3-venv,ca-certificates"
            debootstrap = [program("debootstrap", ".ci/programs"), "--variant=minbase", packages]
            checked([*debootstrap, "bookworm", "root", "http://deb.debian.org/debian"], cwd=folder)
            checked(["tar", "-cf", "root.tar", "--exclude=*.deb", "-C", "root", "."], cwd=folder)
            checked(podman("import", "--change=ENV PATH=/usr/sbin:/usr/bin", f"{folder}/root.tar", _BASE))
        options = [*_LIMITS, "--pull=never", f"--build-arg=BASE={_BASE}", *_pip_options(Path(folder))]
        for target in targets:
            command = podman("build", *options, "--target", target, "--tag", image(target))
            checked([*command, "--file=infra/images/Dockerfile", "."], cwd=Path(__file__).parents[1])


def _pip_options(folder):
    """Hands this machine's index, certificate and folders of wheels to the build."""
    lines = checked([sys.executable, "-m", "pip", "config", "list"]).splitlines()
    pairs = (line.partition(".")[2].split("=", 1) for line in sorted(lines, reverse=True))
    found = {
        name: ast.literal_eval(text) for name, text in pairs if name in ("cert", "find-links", "index-url")
    }
    (folder / "pip.conf").write_text(
        "[global]\n" + "".join(f"{name} = {text}\n" for name, text in found.items())
    )
    paths = [path for text in found.values() for path in text.split() if Path(path).exists()]
    torch = ["--build-arg=TORCH_INDEX="] if set(found) - {"cert"} else []
    return [f"--secret=id=pip,src={folder}/pip.conf", *torch, *(f"--volume={p}:{p}:ro" for p in paths)]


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
            *("run", "--rm", "--pull=never", *_LIMITS, "--env=AWS_EC2_METADATA_DISABLED=true"),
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
