//! The cascade and its gRPC and HTTP fronts.
