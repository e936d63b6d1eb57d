# Both programs and ONNX Runtime. From the repository's root:
#   docker build -f deploy/Dockerfile -t emb-gam .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /built

# Microsoft's wheel holds the library, which needs no Python.
FROM python:3.12-slim-bookworm AS onnxruntime
ARG ONNXRUNTIME_VERSION=1.32.0
RUN pip install --no-deps --only-binary=:all: --target /wheel onnxruntime==${ONNXRUNTIME_VERSION} \
    && cp /wheel/onnxruntime/capi/libonnxruntime.so.* /libonnxruntime.so

FROM debian:bookworm-slim
# The certificates are for the model hub, and curl is for health checks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libstdc++6 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 775 -o 10001 -g 10001 /cache
COPY --from=onnxruntime /libonnxruntime.so /usr/local/lib/
COPY --from=onnxruntime /wheel/onnxruntime/LICENSE /wheel/onnxruntime/ThirdPartyNotices.txt \
    /usr/share/doc/onnxruntime/
COPY --from=build /built/bin/ /usr/local/bin/
# Models and their graphs go to /cache, and nothing else is written.
ENV ORT_DYLIB_PATH=/usr/local/lib/libonnxruntime.so \
    HOME=/cache \
    XDG_CACHE_HOME=/cache \
    HF_HOME=/cache/huggingface
USER 10001:10001
EXPOSE 50051 50052 9090
CMD ["emb-gam", "serve", "--config", "/etc/emb-gam/router.yaml"]
