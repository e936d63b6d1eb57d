"""Python imports this at start, so on a job's PYTHONPATH it reaches every worker.

The first worker to answer DOOMED_TEXT is killed with those answers in hand. Killing one from
outside would race with the end of the job.
"""

import os
import signal
import time
from pathlib import Path

import embgam

notes = Path(os.environ["WORKER_NOTES"])
real_classify = embgam.Cascade.classify


def classify(cascade, texts):
    answers = real_classify(cascade, texts)
    (notes / f"{os.getpid()}.worked").touch()
    if os.environ["DOOMED_TEXT"] in texts.to_pylist() and not any(notes.glob("*.killed")):
        # Until then, a second worker could be the replacement and not a colleague.
        while len(list(notes.glob("*.worked"))) < 2:
            time.sleep(0.05)
        (notes / f"{os.getpid()}.killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return answers


embgam.Cascade.classify = classify
