"""The two programs, which the native module holds. `python -m embgam` is `emb-gam`."""

import signal
import sys

from embgam import _native


def _run(program: str) -> int:
    # Python's own handler would hold Ctrl-C back until the program had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run(program, sys.argv[1:])


def emb_gam() -> int:
    return _run("emb-gam")


def bert_fallback() -> int:
    return _run("bert-fallback")


if __name__ == "__main__":
    sys.exit(emb_gam())
