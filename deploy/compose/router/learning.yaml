# Copied once into the folder that the routers share. Edit it there afterwards.
listen: { grpc: 0.0.0.0:50051, http: 0.0.0.0:9090 }
keep_learning: true
fallback:
  endpoints: [http://fallback:50052]
