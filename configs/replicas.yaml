# A router whose teacher runs as replicas: processes of `bert-fallback serve`.

dictionary: sst2.egam
threshold: 0.9

fallback:
  # Each address of a name is a replica, so one headless Service is enough.
  endpoints:
    - http://127.0.0.1:50052
    - http://127.0.0.1:50053
  # When no replica can answer, `refuse` fails the request, and `degrade` gives the dictionary's
  # guess, marked as such.
  on_failure: refuse
  # The longest wait for the teacher. A caller's own deadline can shorten it.
  timeout_seconds: 30
  # A replica that answers no probe for this long loses its calls.
  hung_after_seconds: 5

# Larger requests are refused. These are the defaults.
limits:
  max_texts: 2048
  max_text_bytes: 65536
  max_message_bytes: 4194304
