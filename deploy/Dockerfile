# In the checkout: docker build -f deploy/Dockerfile -t warptune .
FROM python:3.12-slim-bookworm AS build
COPY . /src
WORKDIR /src
RUN deploy/setup.sh --bundle && pip wheel --no-cache-dir --no-deps --wheel-dir /dist .

FROM python:3.12-slim-bookworm
# For drivers before 580: --build-arg CUDA=cu12 --build-arg LIBRARIES="nvidia-cublas-cu12 nvidia-cudnn-cu12"
ARG CUDA=cu13
ARG LIBRARIES="nvidia-cublas~=13.1 nvidia-cudnn-cu13~=9.13"
RUN --mount=from=build,source=/dist,target=/dist \
    echo "$LIBRARIES" | xargs pip install --no-cache-dir "$(echo /dist/*.whl)[$CUDA]" && \
    useradd --uid 10001 --create-home warptune && \
    install -d -o warptune -g warptune /data /cache
USER 10001
ENV WARPTUNE_DB=/data/results.db WARPTUNE_CACHE=/cache NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME /data
EXPOSE 7471 7472
ENTRYPOINT ["warptune"]
# It refuses to start like this until it is given tokens and TLS, or --insecure.
CMD ["serve", "--listen=0.0.0.0:7471", "--http=0.0.0.0:7472"]
