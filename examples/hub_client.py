"""Classify with Hugging Face's client.

pip install huggingface_hub
python examples/hub_client.py http://127.0.0.1:9090
"""

import sys

from huggingface_hub import InferenceClient

client = InferenceClient(model=sys.argv[1])
for answer in client.text_classification("A wonderful, moving and beautiful film."):
    print(answer.label, f"{answer.score:.3f}")
