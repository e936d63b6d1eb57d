#!/bin/sh
# Writes the Rust and Python code of the .proto files again, after a change to one. Needs grpcio-tools.
# Given a folder, it writes there and not in the checkout.
set -eu
root=$(dirname "$0")/..
rust=${1:-$root}/proto/generated
python=${1:-$root}/python
mkdir -p "$rust" "$python"

cargo run --quiet --manifest-path "$root/proto/codegen/Cargo.toml" -- "$root/proto" "$rust"
python3 -m grpc_tools.protoc --proto_path="$root/proto" --python_out="$python" --pyi_out="$python" \
  --grpc_python_out="$python" embgam/v1/router.proto
