# One image for the router's job, the App Engine task and the command line; see docs/container.md.

# Any Linux with glibc 2.28 or later, and Python 3.11 with venv as `python3`.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

# 1 adds torch, which runs the networks on an NVIDIA GPU. Without it they run in ONNX Runtime.
ARG CUDA=0
# pip's options for finding torch, such as "--extra-index-url URL" or "--find-links DIR".
ARG TORCH_SOURCE=""

# pip compiles what it installs. The base may lack the standard library's bytecode, and a read-only
# container would compile that again at every start.
COPY container/requirements*.txt /opt/allred/
RUN set -eu; \
    python3 -m venv /opt/allred; \
    pip="/opt/allred/bin/pip install --no-cache-dir -r /opt/allred/requirements.txt"; \
    case "$CUDA" in \
      0) $pip --no-deps ;; \
      1) $pip -r /opt/allred/requirements-cuda.txt $TORCH_SOURCE ;; \
      *) echo "CUDA must be 0 or 1, not $CUDA." >&2; exit 1 ;; \
    esac; \
    python3 -m compileall -q -x '/(tests?|site-packages)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# Only the new files are made readable: changing the others would copy them into this layer.
COPY . /opt/allred/source
RUN set -eu; cd /opt/allred; \
    chmod -R a+rX source; \
    bin/pip install --no-cache-dir --no-deps ./source; \
    bin/pip check; \
    install -m 644 source/run.py .; \
    install -m 755 source/container/entrypoint .; \
    rm -r source

USER 65534:65534
ENTRYPOINT ["/opt/allred/entrypoint"]
CMD []
