#!/bin/sh
# Writes the Python package's gRPC stubs again, after a change to router.proto. Needs grpcio-tools.
#
#   scripts/generate_stubs.sh [FOLDER]
set -eu
root=$(dirname "$0")/..
out=${1:-$root/python}

python3 -m grpc_tools.protoc --proto_path="$root/proto" --python_out="$out" --pyi_out="$out" \
  --grpc_python_out="$out" embgam/v1/router.proto
