"""KServe's own server, on the port given, with two models that call only "yes" positive."""

import sys

import kserve
import numpy as np
import uvicorn
from kserve.model_server import app
from kserve.protocol.rest.server import RESTServer


class Model(kserve.Model):
    def __init__(self, name):
        super().__init__(name)
        self.ready = True

    async def predict(self, request, headers=None):
        positive = [text in ("yes", b"yes") for text in request.inputs[0].as_numpy()]
        if self.name == "scores":
            rows = np.array([[0.2, 0.8] if one else [0.9, 0.1] for one in positive], np.float32)
            output = kserve.InferOutput("scores", list(rows.shape), "FP32", rows.tolist())
        else:
            names = ["positive" if one else "negative" for one in positive]
            output = kserve.InferOutput("label", [len(names)], "BYTES", names)
        return kserve.InferResponse(request.id or "", self.name, [output])


server = kserve.ModelServer(enable_grpc=False)
for name in ["scores", "names"]:
    server.register_model(Model(name))
# `ModelServer.start` listens on every address.
port = int(sys.argv[1])
RESTServer(
    "kserve.model_server:app", server.dataplane, server.model_repository_extension, port
).create_application()
uvicorn.run(app, host="127.0.0.1", port=port)
