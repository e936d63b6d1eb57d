"""The lines that `demo --serve` prints, pasted into a shell."""

import json
import signal
import subprocess


def test_the_printed_commands_work(emb_gam, tmp_path):
    command = [emb_gam, "demo", "--serve"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stdout=subprocess.PIPE) as demo:
        try:
            offered = (line for line in demo.stdout if line.startswith(("  grpcurl", "  curl")))
            grpc, predict, metrics = (
                subprocess.check_output(next(offered), shell=True, text=True) for _ in range(3)
            )
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    first, second = json.loads(grpc)["predictions"]
    assert first["label"] == "POSITIVE"
    assert first["route"] in ["ROUTE_DICTIONARY", "ROUTE_STUDENT"]
    assert second["route"] in ["ROUTE_STUDENT", "ROUTE_FALLBACK"]
    assert json.loads(predict)[0]["label"] == "POSITIVE"
    assert "embgam_texts_total{" in metrics
