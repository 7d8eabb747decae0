# docs/kubernetes.md says how to build the targets, cpu and cuda, and how to add your own code.

FROM python:3.11-slim AS wheel
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY repertory repertory
COPY actor actor
COPY learner learner
COPY replay replay
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.11-slim AS base
RUN useradd --uid 10001 --no-create-home --home-dir /tmp repertory && install -d -o 10001 /runs
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
COPY requirements-image.txt /opt/
WORKDIR /runs
CMD ["repertory", "--help"]

# PyPI's torch for Linux brings the CUDA libraries, and the node brings the driver.
FROM base AS cuda
RUN pip install -r /opt/requirements-image.txt
COPY --from=wheel /wheels /opt/wheels
RUN pip install --no-deps /opt/wheels/*.whl && pip check
USER 10001

FROM base AS cpu
# Set this to PyTorch's index of CPU wheels, or torch brings gigabytes of CUDA here too.
ARG PIP_EXTRA_INDEX_URL
RUN pip install -r /opt/requirements-image.txt
COPY --from=wheel /wheels /opt/wheels
RUN pip install --no-deps /opt/wheels/*.whl && pip check
USER 10001
