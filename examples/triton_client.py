"""Classify with Triton's client, over the Open Inference Protocol.

pip install 'tritonclient[grpc]'
python examples/triton_client.py 127.0.0.1:50051
"""

import sys

import numpy as np
import tritonclient.grpc as triton

texts = np.array(["A wonderful, moving and beautiful film.", "It is a film."], dtype=object)
tensor = triton.InferInput("text", [len(texts)], "BYTES")
tensor.set_data_from_numpy(texts)
result = triton.InferenceServerClient(sys.argv[1]).infer("default", [tensor])
for label, route in zip(result.as_numpy("label"), result.as_numpy("route"), strict=True):
    print(label.decode(), route.decode())
