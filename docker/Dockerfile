# Targets: cpu and gpu (index builds and serving, without PyTorch), and train.
#   docker build -f docker/Dockerfile --target cpu -t medroute:cpu .

FROM python:3.14-slim AS source
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
RUN python -m venv /opt/medroute
WORKDIR /source
COPY . .

FROM source AS cpu-packages
RUN /opt/medroute/bin/pip install ".[cpu,s3]"

FROM source AS gpu-packages
RUN /opt/medroute/bin/pip install ".[gpu,s3]"

FROM source AS train-packages
RUN /opt/medroute/bin/pip install ".[cpu,s3,train]"

FROM python:3.14-slim AS runtime
# A new named volume inherits the owner of its mount point.
RUN useradd --uid 10001 --create-home medroute \
    && install -d -o medroute -m 700 /data /snapshots /models
COPY --chmod=755 docker/nightly /usr/local/bin/nightly
ENV PATH=/opt/medroute/bin:$PATH
ENV MEDROUTE_HOME=/data
ENV MEDROUTE_HOST=0.0.0.0
ENV MEDROUTE_PORT=8000
USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=2m CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MEDROUTE_PORT']), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["medroute"]
CMD ["serve"]

FROM runtime AS train
COPY --from=train-packages /opt/medroute /opt/medroute
ENV HF_HOME=/data/downloads
HEALTHCHECK NONE
CMD ["train", "--help"]

FROM runtime AS gpu
COPY --from=gpu-packages /opt/medroute /opt/medroute
# With cuda, the service exits if the GPU is unusable instead of falling back to the CPU.
ENV MEDROUTE_DEVICE=cuda

FROM runtime AS cpu
COPY --from=cpu-packages /opt/medroute /opt/medroute
ENV MEDROUTE_DEVICE=cpu
