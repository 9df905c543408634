# Targets: cpu (the default), cuda and loadtest. See docs/deployment.md.

# A glibc image with Python 3.11 or later and venv. CUDA's libraries come as wheels, and its driver from the host.
ARG BASE_IMAGE=python:3.12-slim
# More extras, such as chronos,onnx.
ARG EXTRAS=""
# A family, such as x86-64-v3, for an image that must start fast on other CPUs than the builder's.
ARG KERNEL_CPU=""

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir --constraint constraints.txt uv \
    && python3 -m venv --without-pip /opt/evenstep
ENV PATH=/opt/evenstep/bin:/opt/uv/bin:$PATH \
    VIRTUAL_ENV=/opt/evenstep \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1
COPY deploy/image/install.sh ./

FROM build AS wheel
COPY README.md LICENSE ./
COPY service service
RUN uv build --wheel --out-dir /dist

# Dependencies come first, so that a change to the source does not fetch them again.
FROM build AS build-cpu
ARG EXTRAS
RUN uv pip install --constraints constraints.txt --requirements pyproject.toml ${EXTRAS:+--extra "$EXTRAS"}
COPY --from=wheel /dist /dist
ARG KERNEL_CPU
RUN ./install.sh

# Without constraints.txt, because cuDF pins older versions than it does.
FROM build AS build-cuda
ARG CUDA=13
ARG EXTRAS
RUN uv pip install --requirements pyproject.toml --extra "cuda$CUDA" ${EXTRAS:+--extra "$EXTRAS"}
COPY --from=wheel /dist /dist
ARG KERNEL_CPU
RUN ./install.sh

FROM build-cpu AS build-loadtest
RUN uv pip install --constraints constraints.txt --requirements pyproject.toml --extra loadtest

# Only /tmp is written to, HF_HOME for a hub model and /var/lib/evenstep for streams. So the root may be read-only,
# and the user may be anyone.
FROM ${BASE_IMAGE} AS runtime
ARG KERNEL_CPU
ENV PATH=/opt/evenstep/bin:$PATH \
    KERNEL_CPU=$KERNEL_CPU \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    CUPY_CACHE_DIR=/tmp/cupy \
    HF_HOME=/var/cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1
# PyTorch would compile some of Chronos-2's operations with Triton, which needs a C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
RUN useradd --uid 10001 --home-dir /tmp --no-create-home evenstep && install -d -m 1777 "$HF_HOME" /var/lib/evenstep
COPY deploy/image/entrypoint.sh /usr/local/bin/entrypoint
USER 10001:10001

FROM runtime AS loadtest
COPY --from=build-loadtest /opt/evenstep /opt/evenstep
COPY loadtest /opt/harness/loadtest
ENV PYTHONPATH=/opt/harness
ENTRYPOINT ["entrypoint", "python", "-m", "loadtest"]

FROM runtime AS service
ENV EVENSTEP_HOST=0.0.0.0 EVENSTEP_PORT=8000
# Below the mount point, so that it is made with the first stream and belongs to whoever runs the service.
ENV EVENSTEP_DATA_DIR=/var/lib/evenstep/data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["python", "-c", "import http.client, os, sys; \
service = http.client.HTTPConnection('127.0.0.1', int(os.environ['EVENSTEP_PORT'])); \
service.request('GET', '/readyz'); sys.exit(service.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint", "evenstep"]
CMD ["serve"]

FROM service AS cuda
# `utility` brings NVML, for the utilisation metric.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /opt/evenstep /opt/evenstep

FROM service AS cpu
COPY --from=build-cpu /opt/evenstep /opt/evenstep
