"""The gRPC messages and stubs of `embgam.v1`. They need `pip install embgam[grpc]`."""
