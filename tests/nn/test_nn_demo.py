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
    for part in (f"{accuracy}%", "<svg", "<table", "Alpaydin", "∂L/∂z = q − 1(y, j)"):
        assert part in page


def test_a_report_that_cannot_be_written_is_refused_before_training(tmp_path):
    for path in ("missing/r.html", "."):
        command = [sys.executable, "-m", "nn.demo", path]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 2 and "cannot write" in done.stderr
        assert "epoch" not in done.stderr and "Traceback" not in done.stderr
