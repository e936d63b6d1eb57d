# A router that other machines may call: TLS and tokens in front, mutual TLS behind.

listen:
  grpc: 0.0.0.0:50051
  http: 0.0.0.0:9090

tls: # for both ports
  cert: tls/router.pem
  key: tls/router.key
  # client_ca: tls/callers-ca.pem # also require callers' certificates

# One token a line. To rotate, add the new one, move the callers, and remove the old one.
token_file: tokens.txt

dictionary: sst2.egam
threshold: 0.9

# bert-fallback serve --model MODEL --listen 0.0.0.0:50052 --token-file fallback-token.txt \
#   --tls-cert tls/fallback.pem --tls-key tls/fallback.key --tls-client-ca tls/ca.pem
fallback:
  endpoints: [https://fallback.example:50052]
  token_file: fallback-token.txt
  tls:
    ca: tls/ca.pem # who signed the replicas' certificates
    cert: tls/router.pem # who this router is
    key: tls/router.key
