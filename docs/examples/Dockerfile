# From the top of an nsysup checkout:  docker build -f docs/examples/Dockerfile .
ARG BASE=python:3.12
FROM $BASE
ARG NSYS=2025.5.1
ARG NSYSUP_MIRROR
RUN --mount=type=bind,target=/src \
    PIP_NO_CACHE_DIR=1 python3 /src/scripts/bootstrap.py "$NSYS" --cli-only --no-cache
ENV PATH=/opt/tools/shims:$PATH
