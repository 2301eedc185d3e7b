# The shims are plain sh, so the final image needs neither Python nor nsysup.
ARG BUILDER=python:3.12
ARG BASE=debian:12
FROM $BUILDER AS profiler
ARG NSYS=2025.5.1
ARG NSYSUP_MIRROR
RUN --mount=type=bind,target=/src python3 /src/scripts/bootstrap.py "$NSYS" --cli-only --no-cache

FROM $BASE
COPY --from=profiler /opt/tools /opt/tools
ENV PATH=/opt/tools/shims:$PATH
