"""Builds the images with podman. It needs only the standard library, so CI runs it while it installs."""

import ast
import subprocess
import sys
import tempfile
from pathlib import Path

_BASE = "localhost/clicklift-test-base"
# For machines without systemd, or that may not raise their limits.
_PODMAN = ("--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none")
LIMITS = ("--network=host", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")


def podman(*arguments):
    return ["podman", *_PODMAN, *map(str, arguments)]


def image(target):
    return f"localhost/clicklift-{target}:python3.11-test"


def checked(command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def build_images():
    """They start from Debian's packages, so no image registry is needed."""
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(podman("image", "exists", _BASE)).returncode:
            packages = "--include=python3,python3-venv,ca-certificates"
            debootstrap = ["debootstrap", "--variant=minbase", packages]
            checked([*debootstrap, "bookworm", "root", "http://deb.debian.org/debian"], cwd=folder)
            checked(["tar", "-cf", "root.tar", "--exclude=*.deb", "-C", "root", "."], cwd=folder)
            checked(podman("import", "--change=ENV PATH=/usr/sbin:/usr/bin", f"{folder}/root.tar", _BASE))
        options = [*LIMITS, "--pull=never", f"--build-arg=BASE={_BASE}", *_pip_options(Path(folder))]
        for target in ("components", "serving", "mlflow"):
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


if __name__ == "__main__":
    build_images()
