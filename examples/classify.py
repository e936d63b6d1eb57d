"""Classify over gRPC, then report a true label.

pip install '.[grpc]'
python examples/classify.py 127.0.0.1:50051
"""

import sys

import grpc

from embgam.v1 import router_pb2 as messages
from embgam.v1 import router_pb2_grpc as services

router = services.RouterServiceStub(grpc.insecure_channel(sys.argv[1]))
texts = ["A wonderful, moving and beautiful film.", "It is a film."]
response = router.Classify(messages.ClassifyRequest(texts=texts), timeout=30)
for text, answer in zip(texts, response.predictions, strict=True):
    print(answer.label, f"{answer.confidence:.3f}", messages.Route.Name(answer.route), text)

outcome = messages.Outcome(receipt=response.predictions[0].receipt, label="positive")
print("correct:", router.Feedback(messages.FeedbackRequest(outcomes=[outcome])).correct)
