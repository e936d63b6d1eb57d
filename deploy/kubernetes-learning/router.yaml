# Copied once into the volume that the routers share. Edit it there afterwards.
listen: { grpc: 0.0.0.0:50051, http: 0.0.0.0:9090 }
keep_learning: true
fallback:
  endpoints: [http://emb-gam-fallback:50052]
