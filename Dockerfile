# CPU:  docker build -t kanident .
# CUDA: docker build -t kanident:cuda --build-arg TORCH_INDEX= .
# pip's default torch carries its own CUDA libraries, so both builds have the same base.
FROM python:3.14-slim-bookworm AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# mat-io has no wheel for Python 3.14. The compiler stays behind in this stage.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /src
COPY constraints.txt .
# torch's own index lacks the tested versions of its dependencies; the next install brings them.
RUN python -m venv /opt/kanident \
    && /opt/kanident/bin/pip install --constraint constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} --no-deps torch
COPY . .
RUN /opt/kanident/bin/pip install --constraint constraints.txt .

FROM python:3.14-slim-bookworm
RUN useradd --uid 10001 --create-home kanident && install --directory --owner kanident --mode 700 /data
COPY --from=build /opt/kanident /opt/kanident
ENV PATH=/opt/kanident/bin:$PATH KANIDENT_HOST=0.0.0.0 KANIDENT_DATA_DIR=/data NUMBA_CACHE_DIR=/home/kanident/.numba
# On CUDA, torch would compile some kernels with Triton, which needs a C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
USER 10001
WORKDIR /home/kanident
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('KANIDENT_PORT', 8000))); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["kanident"]
CMD ["serve"]
