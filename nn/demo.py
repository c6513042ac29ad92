"""`python -m nn.demo`: train a digit classifier, then look inside its loss."""

import argparse
import io
import os
import sys
from html import escape
from importlib.util import find_spec
from pathlib import Path
from string import Template

import numpy as np

import autograd as ag
import nn

BATCH_SIZE = 32
HELD_OUT = 360  # a fifth of the images

REPORT = Template("""\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>glassgrad: a digit classifier</title>
<style>
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
  body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
  p { max-width: 46rem }
  figure { margin: 0; overflow-x: auto }
  figure > svg { max-width: 100%; height: auto }
  footer { margin-top: 2rem; font-size: 0.85rem }
</style>
<h1>A digit classifier, seen through</h1>
<p>A 64-32-10 network with a softmax output, trained on $trained handwritten digits.
On $held_out others, its <strong>test accuracy is $accuracy</strong>.</p>
<h2>Fused against composed</h2>
<p>The cross-entropy of the network's logits for $batch_size of the test images, computed both ways.
A ULP is one step in a float's last digit.</p>
<figure>$comparison</figure>
<h2>One loss, two graphs</h2>
<p>Fused, the loss is one node, whose gradient is the softmax probabilities minus the one-hot
labels, over the batch size. Composed, the chain rule finds it through each primitive in turn.</p>
<figure>$graphs</figure>
<h2>Where that gradient comes from</h2>
<p>The engine derives it from the textbook's formula for one image, with logits z and label y. A
symbol is a whole array, and 1(y, j) is 1 for the true class and 0 for the others.</p>
<figure><pre>$derivation</pre></figure>
<footer><p>Data: scikit-learn's copy of the test set of the UCI data set <a
href="https://archive.ics.uci.edu/ml/datasets/Optical+Recognition+of+Handwritten+Digits">Optical
Recognition of Handwritten Digits</a>, created by E. Alpaydin (1998).</p></footer>
</html>
""")


def textbook_loss(z: ag.Tensor, y: int) -> ag.Tensor:
    e = ag.exp(z)
    q = e / e.sum()
    return -ag.log(q[y])


def main(report: Path) -> None:
    """Train, print the accuracy and the comparison, and write the report."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise SystemExit("The digits come with scikit-learn: pip install scikit-learn") from None

    pixels, labels = load_digits(return_X_y=True)
    images = pixels / 16
    test, train = np.split(np.random.default_rng(0).permutation(len(images)), [HELD_OUT])

    nn.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    loss = nn.CrossEntropyLoss()
    optimizer = nn.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    x, y = images[train], labels[train]
    jit = find_spec("llvmlite") is not None  # a few platforms have none
    nn.fit(model, x, y, loss, optimizer, epochs=30, batch_size=BATCH_SIZE, jit=jit)

    logits = model(images[test]).data
    accuracy = f"{np.mean(logits.argmax(axis=1) == labels[test]):.1%}"
    print(f"test accuracy: {accuracy}\n")

    z, y = logits[:BATCH_SIZE], labels[test[:BATCH_SIZE]]
    comparison = ag.compare(ag.fused.cross_entropy, ag.composed.cross_entropy, z, y)
    print(comparison)

    try:
        graphs = comparison.draw().svg
    except ImportError as error:  # and a few have no pygraphviz
        graphs = f"<p>Not drawn: {escape(str(error))}</p>"
    page = REPORT.substitute(
        trained=f"{len(train):,}",
        held_out=HELD_OUT,
        accuracy=accuracy,
        batch_size=BATCH_SIZE,
        graphs=graphs,
        derivation=escape(ag.derive(textbook_loss, z[0], y[0]).text),
        comparison=comparison._repr_html_(),
    )
    report.write_text(page, encoding="utf-8")
    print(f"\nreport: {report.resolve()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m nn.demo", description=__doc__)
    parser.add_argument(
        "report", nargs="?", type=Path, default="glassgrad-report.html", help="where to write it"
    )
    report = parser.parse_args().report
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        parser.error(f"cannot write {report}: name a file in a folder that exists and is writable")
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding may lack µ
        sys.stdout.reconfigure(errors="replace")
    main(report)
