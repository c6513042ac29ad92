import re
import subprocess
import sys


def test_the_demo_runs_from_any_folder(tmp_path):
    command = [sys.executable, "-m", "nn.demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    accuracy = re.search(r"^test accuracy: (\d+\.\d)%$", done.stdout, re.MULTILINE)[1]
    assert float(accuracy) >= 95
    assert "epoch 30/30: 100%" in done.stderr
    assert "fused" in done.stdout
    assert "composed" in done.stdout

    (report,) = tmp_path.iterdir()
    page = report.read_text(encoding="utf-8")
    assert report.name in done.stdout
    for part in (f"{accuracy}%", "<svg", "<table", "Alpaydin"):
        assert part in page
