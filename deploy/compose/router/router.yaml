# The router follows changes to this file and to the dictionary.
listen: { grpc: 0.0.0.0:50051, http: 0.0.0.0:9090 } # Compose publishes them on loopback only
dictionary: dictionary.egam
threshold: 0.9 # `emb-gam tune --config` sets it
fallback:
  endpoints: [http://fallback:50052] # every container of the service
