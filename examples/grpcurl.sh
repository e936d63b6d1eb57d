#!/bin/sh
# Classify with grpcurl, which learns the messages from the router.
#
#   examples/grpcurl.sh 127.0.0.1:50051
set -eu

grpcurl -plaintext "$1" grpc.health.v1.Health/Check
grpcurl -plaintext -d '{"texts": ["A wonderful, moving and beautiful film."], "explain": true}' \
  "$1" embgam.v1.RouterService/Classify
