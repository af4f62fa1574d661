# Build from the repository's root, with --target components, serving or mlflow. docs/kubernetes.md has the commands.
# An optional secret, id=pip, is a pip.conf for a mirror or a private index. It stays out of the image.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS libraries
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --home-dir /scratch --create-home clicklift && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /opt/clicklift
COPY constraints.txt pyproject.toml ./
# Empty gives PyPI's torch, which brings CUDA with it.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG EXTRAS=cluster
# An empty package brings in the dependencies, so that a change of code keeps this layer.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install --no-compile --no-deps -c constraints.txt ${TORCH_INDEX:+--index-url=$TORCH_INDEX} torch \
    && mkdir src && touch README.md && pip install --no-compile -c constraints.txt ".[${EXTRAS}]" \
    && pip uninstall -y clicklift && rm -rf src build \
    && python -c "import compileall; compileall.compile_dir('/opt/venv/lib', quiet=2, workers=0)"
# All that a process writes goes under /scratch, so the root file system can be read-only.
ENV HOME=/scratch TMPDIR=/scratch NUMBA_CACHE_DIR=/scratch/numba USER=clicklift PYTHONUNBUFFERED=1 \
    BENTOML_DO_NOT_TRACK=true DO_NOT_TRACK=1 MLFLOW_DISABLE_TELEMETRY=true

# The same MLflow with its web pages, and a driver for PostgreSQL.
FROM libraries AS mlflow
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install "$(sed -n 's/^mlflow-skinny==/mlflow==/p' constraints.txt)" psycopg2-binary==2.9.13
USER 10001:10001
WORKDIR /scratch
ENTRYPOINT ["mlflow"]

FROM libraries AS components
COPY . .
RUN --mount=type=secret,id=pip,target=/etc/pip.conf pip install --no-deps . && rm -rf build
USER 10001:10001
WORKDIR /scratch
CMD ["clicklift", "--help"]

# Without CLICKLIFT_API_TOKEN it answers loopback alone.
FROM components AS serving
EXPOSE 3000
CMD ["bentoml", "serve", "clicklift.serving.service:Clicklift", "--host", "0.0.0.0", "--port", "3000"]
