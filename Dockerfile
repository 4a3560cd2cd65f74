# CPU:  docker build -t wfcast .
# CUDA: docker build -t wfcast:cuda --build-arg TORCH=cuda .
ARG TORCH=cpu

FROM python:3.13-slim AS environment
RUN python -m venv /opt/wfcast
ENV PATH=/opt/wfcast/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .

FROM environment AS torch-cpu
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

# PyPI's Linux build brings CUDA's libraries; the host supplies the driver.
FROM environment AS torch-cuda
RUN pip install --constraint constraints.txt torch

FROM torch-${TORCH} AS build
COPY pyproject.toml README.md ./
COPY wfcast wfcast
RUN pip install --constraint constraints.txt ".[s3]"

FROM python:3.13-slim
# rasterio's wheels link to the system's expat.
RUN apt-get update && apt-get install --yes --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 analyst && install --directory --owner analyst /data
COPY --from=build /opt/wfcast /opt/wfcast
COPY pipelines/daily_forecast.py /opt/wfcast/
ENV PATH=/opt/wfcast/bin:$PATH NUMBA_CACHE_DIR=/home/analyst/.cache/numba
USER analyst
WORKDIR /data
ENTRYPOINT ["wfcast"]
CMD ["--help"]
