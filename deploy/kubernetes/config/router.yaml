listen: { grpc: 0.0.0.0:50051, http: 0.0.0.0:9090 }
dictionary: /var/lib/emb-gam/dictionary.egam
threshold: 0.9 # `emb-gam tune --config` sets it
fallback:
  endpoints: [http://emb-gam-fallback:50052] # a headless Service: one address for each ready pod
