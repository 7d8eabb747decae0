# docs/clusters.md says how to build the targets, cpu and cuda, and how to add your own code.

# Any image of Debian or Ubuntu with Python 3.11, pip and venv will do.
ARG BASE=python:3.11-slim

FROM $BASE AS wheel
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY repertory repertory
COPY actor actor
COPY learner learner
COPY replay replay
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir /dist .

FROM $BASE AS base
# The learner compiles its update with g++, and actors compile a CNN.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --no-create-home --home-dir /tmp repertory \
    && install -d -o 10001 /runs /opt/venv
# The user owns the environment, so an image that starts from this one can add packages to it.
USER 10001
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 HOME=/tmp
ENV PIP_CONSTRAINT=/opt/requirements-image.txt
COPY requirements-image.txt /opt/
# One of PyTorch's indexes, for its CPU or CUDA 12 build. PyPI's brings the libraries of CUDA 13.
ARG PIP_EXTRA_INDEX_URL
RUN pip install -r /opt/requirements-image.txt
COPY --from=wheel /dist /opt/dist
RUN pip install --no-deps /opt/dist/*.whl && pip check
WORKDIR /runs
CMD ["repertory", "--help"]

FROM base AS cuda
# GKE mounts the node's driver there. NVIDIA's container runtime reads the capabilities.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
