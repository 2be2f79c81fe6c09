# One image for the API and the workers.
FROM python:3.15-slim AS build
# CleverCSV has no wheel for this Python, and is compiled here.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
RUN pip install --no-cache-dir uv && uv venv /opt/optsweep
# `cpu` leaves out several GB of CUDA libraries. Empty takes torch's default build, for GPUs.
ARG TORCH_BACKEND=cpu
COPY . /source
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install --python /opt/optsweep --compile-bytecode --link-mode copy \
    ${TORCH_BACKEND:+--torch-backend=$TORCH_BACKEND} "/source[all]"

FROM python:3.15-slim
COPY --from=build /opt/optsweep /opt/optsweep
RUN useradd --create-home --uid 10001 optsweep \
    && install -d -o optsweep -g optsweep /data /cache
ENV PATH=/opt/optsweep/bin:$PATH \
    OPTSWEEP_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib
USER optsweep
WORKDIR /home/optsweep
EXPOSE 8000
CMD ["optsweep", "serve", "--host", "0.0.0.0", "--port", "8000"]
