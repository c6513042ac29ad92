"""What is measured, against what, and the targets."""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    ours: str  # the kind of case
    peers: dict  # engine: its kind of case. The best of them counts.
    examples: list
    second: list = ()  # other workloads of the same kind
    mean: float | None = None  # targets for peer / ours
    least: float | None = None
    limits: tuple = ()  # with no peer: the most that each example may take
    unit: str = "s"
    once: bool = False  # the peer takes minutes, so there is one round


NET = [2, 16, 16, 1]
SCALAR = [["net", NET, 1], ["net", NET, 10], ["net", NET, 100], ["pendulum", 500]]
SCALAR_2 = [["net", [5, 9, 7, 1], 24], ["springs", 60]]
IN_LISTS, IN_LISTS_2 = [["GPT"], ["RNN"], ["convolution"]], [["diffusion"], ["mixture"]]
SMALL = [
    [[4, 8, 3], 8, "ReLU", "float32"],
    [[2, 16, 16, 2], 100, "ReLU", "float32"],
    [[64, 32, 10], 32, "ReLU", "float32"],
]
SMALL_2 = [
    [[13, 21, 5], 19, "Tanh", "float64"],
    [[30, 24, 12, 2], 64, "Sigmoid", "float32"],
    [[100, 50, 26], 16, "Tanh", "float32"],
]
LARGE = [[[784, 128, 10], 128, "ReLU", "float32"], [[784, 512, 512, 10], 512, "ReLU", "float32"]]
LARGE_2 = [[[600, 300, 100, 20], 256, "Tanh", "float32"], [[400, 400, 30], 200, "ReLU", "float64"]]
LOSSES = [
    ["classes", [32, 10], "float32"],
    ["classes", [4096, 10], "float32"],
    ["classes", [1024, 1000], "float32"],
    ["classes", [512, 32000], "float32"],
    ["binary", [1000, 1000], "float32"],
]
LOSSES_2 = [
    ["classes", [200, 37], "float64"],
    ["classes", [20000, 3], "float32"],
    ["classes", [100, 5003], "float64"],
    ["binary", [3000, 50], "float64"],
]

MODELS = [["transformer", 8, 32, 16], ["batch norm", 64, 64], ["GRU", 16, 32, 20]]
MODELS_2 = [["transformer", 3, 48, 25], ["batch norm", 200, 40], ["GRU", 5, 24, 35]]
DIGITS, LENET = [["8x8 digits", 32]], [["LeNet", 64]]
SMALL_CONV_2 = [["depthwise", 12], ["signals", 24]]
LARGE_CONV_2 = [["wide", 50], ["strided, with batch norm", 40]]
FUNCTIONS = ["sigmoid", "softplus", "softmax", "log_softmax"]
ACTIVATIONS = [[name, [500, 400], dtype] for dtype in ("float32", "float64") for name in FUNCTIONS]
ACTIVATIONS_2 = [[name, [3000, 37], "float32"] for name in FUNCTIONS]

LOGITS = [LOSSES[0], LOSSES[2]]
FIT = [[[64, 32, 10], 1437, 32]]

MICROGRAD = {"micrograd": "operators"}
BEST_STEP, BEST_LOSS = {"jax": "step", "torch": "step"}, {"jax": "loss", "torch": "loss"}
BEST_CONV = {"jax": "model_conv", "torch": "model_conv"}

SECTIONS = [
    Section(
        "Whole scalar model under jit",
        "scalar_steps",
        {"simple": "scalar_steps"},
        IN_LISTS,
        IN_LISTS_2,
        1000,
    ),
    Section(
        "Its first 1,000 steps, with compiling",
        "scalar_training",
        {"simple": "scalar_training"},
        *([[name, 1000] for (name,) in models] for models in (IN_LISTS, IN_LISTS_2)),
        mean=20,
        once=True,
    ),
    Section(
        "Value, plain operators",
        "operators",
        MICROGRAD,
        [["expression"], *SCALAR],
        SCALAR_2,
        5,
        2.5,
    ),
    Section(
        "Value, against the simple engine",
        "operators",
        {"simple": "operators"},
        [["expression"], *SCALAR],
        SCALAR_2,
        least=1,
    ),
    Section(
        "nn.scalar.MLP", "mlp", {"micrograd": "mlp"}, [[NET, 100]], [[[8, 20, 1], 60]], least=30
    ),
    Section("Values under jit", "operators_jit", MICROGRAD, [SCALAR[2]], least=1000),
    Section(
        "Scalar code under jit", "scalar_jit", {"casadi": "scalar_jit"}, SCALAR, SCALAR_2, 5, 2.5
    ),
    Section("Small step", "step", {"torch": "step"}, SMALL, SMALL_2, 1.5),
    Section("Whole model", "model_step", {"torch": "model_step"}, MODELS, MODELS_2, 1.2),
    Section(
        "Whole model under jit",
        "model_step_jit",
        {"jax": "model_step", "torch": "model_step"},
        MODELS,
        MODELS_2,
        least=2,
    ),
    Section(
        "Small convolutional net under jit",
        "model_conv_jit",
        BEST_CONV,
        DIGITS,
        SMALL_CONV_2,
        least=2,
    ),
    Section(
        "Larger convolutional net under jit",
        "model_conv_jit",
        BEST_CONV,
        LENET,
        LARGE_CONV_2,
        least=1,
    ),
    Section(
        "Plain convolutional net",
        "model_conv",
        {"torch": "model_conv"},
        DIGITS + LENET,
        SMALL_CONV_2 + LARGE_CONV_2,
    ),
    Section("Small step under jit", "step_jit", BEST_STEP, SMALL, SMALL_2, 4, 2),
    Section("Large step under jit", "step_jit", BEST_STEP, LARGE, LARGE_2, least=0.85),
    Section(
        "Large step against its matmuls alone",
        "step_jit",
        {"glassgrad": "matmuls"},
        LARGE,
        LARGE_2,
        least=1 / 1.15,
    ),
    Section("Fused loss under jit", "loss_jit", BEST_LOSS, LOSSES, LOSSES_2, 2, 1),
    Section("Fused loss", "loss", {"torch": "loss"}, LOSSES, LOSSES_2, 0.8, 0.4),
    Section(
        "Activation with its gradient",
        "activation",
        {"torch": "activation"},
        ACTIVATIONS,
        ACTIVATIONS_2,
        0.4,
        0.25,
    ),
    Section(
        "Activation, fused against composed",
        "activation",
        {"glassgrad": "activation_composed"},
        ACTIVATIONS,
        ACTIVATIONS_2,
        least=1,
    ),
    Section(
        "Fused against composed", "loss", {"glassgrad": "loss_composed"}, LOSSES, LOSSES_2, mean=2
    ),
    Section(
        "Fused against composed, peak memory",
        "loss_bytes",
        {"glassgrad": "loss_composed_bytes"},
        LOSSES,
        LOSSES_2,
        mean=2,
        unit="B",
    ),
    Section("grad of Rosenbrock's function", "gradient", {"torch": "gradient"}, [[10], [100_000]]),
    Section("Per-sample gradients under jit", "per_sample", {"jax": "per_sample"}, SMALL, SMALL_2),
    Section(
        "Per-sample gradients against the batch's",
        "per_sample",
        {"glassgrad": "batch_gradient"},
        SMALL,
        SMALL_2,
        least=1 / 3,
    ),
    Section(
        "A 200 x 4 Jacobian through an ODE", "jacobian", {"torch": "jacobian"}, [[]], limits=(0.5,)
    ),
    Section("A textbook loss through fuse", "textbook_fused", {"glassgrad": "textbook"}, LOGITS),
    Section(
        "A textbook loss as derive's op", "textbook_derived", {"glassgrad": "textbook"}, LOGITS
    ),
    Section(
        "derive, with loading SymPy",
        "derive",
        {},
        [["layer norm"], ["softmax of X @ W"]],
        limits=(2, 2),
    ),
    Section("nn.fit under jit, per epoch", "epoch", {"torch": "epoch"}, FIT, least=5),
    Section("nn.fit, 100 epochs and compiling", "epoch_with_compiling", {"torch": "epoch"}, FIT),
    Section(
        "Time until compiled", "compile_step", {"jax": "compile_step"}, SMALL, SMALL_2, least=1
    ),
    Section("Memory per Value", "node_bytes", {"micrograd": "node_bytes"}, [[]], least=3, unit="B"),
    Section(
        "Time until compiled, the GPT's 54,000 scalar ops and Adam",
        "compile_gpt",
        {},
        [[7]],
        limits=(0.6,),
    ),
    Section("import autograd, beyond NumPy", "import_beyond_numpy", {}, [[]], limits=(0.05,)),
    Section(
        "compare on cross-entropy", "compare", {}, [[[32, 10]], [[1024, 1000]]], limits=(0.5, 3)
    ),
    Section(
        "draw, 50 and 100,000 nodes",
        "draw",
        {},
        [["pendulum", 7], ["net", NET, 165]],
        limits=(0.5, 3),
    ),
]

# Ten times the work may take at most 13 times the time and the memory.
GROWTH = [
    (
        "Value, time with the collector off",
        "operators_uncollected",
        ["net", NET, 10],
        ["net", NET, 100],
    ),
    ("Value, memory", "operators_bytes", ["net", NET, 10], ["net", NET, 100]),
    *(
        (
            title,
            kind,
            [[64, 32, 10], 320, "ReLU", "float32"],
            [[64, 32, 10], 3200, "ReLU", "float32"],
        )
        for title, kind in [
            ("Step, time", "step"),
            ("Step, memory", "step_bytes"),
            ("Step under jit, time", "step_jit"),
        ]
    ),
    ("Compiling scalar code, time", "compile_scalars", ["net", NET, 10], ["net", NET, 100]),
    ("Compiling a scalar chain, time", "compile_scalars", ["pendulum", 500], ["pendulum", 5000]),
    ("Compiling a chain of vectors, time", "compile_vector_steps", [100], [1000]),
]
