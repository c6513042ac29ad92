"""The rewrites: (name, why, pattern, replacement). `fuse` applies them, and `diagnose` quotes them.

A row needs one spelling only: matching.py sees through order, grouping, signs and constant
factors. A graph is rewritten from the inside out, so `sigmoid(z)` in a pattern also stands for
whatever an earlier row makes into one. `sum`, `mean` and `softmax` work along the same axis, or
over a list; `z[y]` is one entry of each row, `a` any one number for each row, and `m` a shift by
the row's maximum.
"""

OVERFLOWS = "exp overflows for a large input"
SPREAD = "exp overflows unless it is shifted, and the gradient of the largest entry cancels"
CANCELS = "the subtraction cancels the digits of a small result"
ROUNDS = "adding 1 rounds away the digits of a small number"
SATURATES = "the probability rounds to 0 or 1, and its log to -inf or 0"
ZERO = "a probability that is or rounds to 0 gives 0 * inf, where the limit is 0"
BINARY, BCE = "binary cross-entropy", "binary_cross_entropy_with_logits(z, t)"

# fmt: off
TABLE = [
    ("sigmoid",        OVERFLOWS, "1 / (1 + exp(-z))",            "sigmoid(z)"),
    ("sigmoid",        OVERFLOWS, "exp(z) / (1 + exp(z))",        "sigmoid(z)"),
    ("sigmoid",        OVERFLOWS, "1 / (1 + 1 / exp(z))",         "sigmoid(z)"),
    ("sigmoid",        CANCELS,   "1 + tanh(z)",                  "2 * sigmoid(2 * z)"),
    ("sigmoid",        CANCELS,   "1 - tanh(z)",                  "2 * sigmoid(-2 * z)"),
    ("1 - sigmoid",    CANCELS,   "1 - sigmoid(z)",               "sigmoid(-z)"),
    ("log-sigmoid",    SATURATES, "log(sigmoid(z))",              "log_sigmoid(z)"),
    ("log-sigmoid",    SATURATES, "xlogy(t, sigmoid(z))",         "times(t, log_sigmoid(z))"),
    ("softplus",       OVERFLOWS, "log(1 + exp(z))",              "softplus(z)"),
    ("softplus",       CANCELS,   "softplus(z) - z",              "softplus(-z)"),
    (BINARY,           SATURATES, "-(t * log(sigmoid(z)) + (1 - t) * log(1 - sigmoid(z)))", BCE),
    (BINARY,           SATURATES, "-log(sigmoid(z)**t * (1 - sigmoid(z))**(1 - t))",        BCE),
    (BINARY,           CANCELS,   "softplus(z) - t * z",          BCE),

    ("log-cosh",       OVERFLOWS, "log((exp(x) + exp(-x)) / 2)",  "log_cosh(x)"),
    ("log-sum-exp",    OVERFLOWS, "log(sum(exp(z)))",             "logsumexp(z)"),
    ("log-sum-exp",    ROUNDS,    "m + logsumexp(z - m)",         "logsumexp(z)"),
    ("log-sum-exp",    OVERFLOWS, "log(mean(exp(z)))",            "logsumexp(z) - log(len(z))"),
    ("log-sum-exp",    OVERFLOWS, "log(1 + sum(exp(z)))",         "softplus(logsumexp(z))"),
    ("log-sum-exp",    OVERFLOWS, "log(exp(a) / sum(exp(z)))",    "a - logsumexp(z)"),
    ("mixture",        SATURATES, "log(sum(p * exp(z)))",         "log_mixture(z, p)"),
    ("mixture",        SATURATES, "log(sum(p * sigmoid(z)))",     "log_mixture(log_sigmoid(z), p)"),
    ("softmax",        SPREAD,    "exp(z) / sum(exp(z))",         "softmax(z)"),
    ("softmax",        SPREAD,    "exp(z[y]) / sum(exp(z))",      "softmax(z)[y]"),
    ("softmax",        OVERFLOWS, "exp(a) / (exp(a) + sum(exp(z)))", "sigmoid(a - logsumexp(z))"),
    ("cross-entropy",  SATURATES, "-log(softmax(z)[y])",          "cross_entropy(z, y)"),
    ("cross-entropy",  CANCELS,   "logsumexp(z) - z[y]",          "cross_entropy(z, y)"),
    ("log-softmax",    SATURATES, "log(softmax(z))",              "log_softmax(z)"),
    ("log-softmax",    CANCELS,   "z - logsumexp(z)",             "log_softmax(z)"),
    ("softmax",        CANCELS,   "exp(z - logsumexp(z))",        "softmax(z)"),
    ("mixture",        SATURATES, "log(sum(p * softmax(z)))",     "log_mixture(log_softmax(z), p)"),

    ("log-ratio",      SATURATES, "log(sigmoid(z) * w)",          "log_sigmoid(z) + log(w)"),
    ("log-ratio",      SATURATES, "log(w / sigmoid(z))",          "log(w) - log_sigmoid(z)"),
    ("log-ratio",      SATURATES, "log(softmax(z) / q)",          "log_softmax(z) - log(q)"),
    ("log-ratio",      SATURATES, "log(p / softmax(z))",          "log(p) - log_softmax(z)"),
    ("entropy",        ZERO,      "softmax(w) * log(softmax(z))",
                                  "weighted(softmax(w), log_softmax(z))"),
    ("KL divergence",  ZERO,      "softmax(z) * (log(softmax(z)) - x)",
                                  "weighted(softmax(z), log_softmax(z) - x)"),
    ("KL divergence",  ZERO,      "p * (x - log(softmax(z)))",    "times(p, x - log_softmax(z))"),
    ("entropy",        ZERO,      "p * log(p)",                   "times(p, log(p))"),
    ("KL divergence",  ZERO,      "p * log(p / q)",               "times(p, log(p / q))"),
    ("cross-entropy",  ZERO,      "t * log(softmax(z))",          "times(t, log_softmax(z))"),
    ("cross-entropy",  SATURATES, "xlogy(t, softmax(z))",         "times(t, log_softmax(z))"),
    ("cross-entropy",  SATURATES, "-sum(t * log(softmax(z)))",    "cross_entropy(z, t)"),

    ("expm1",          CANCELS,   "exp(x) - 1",                   "expm1(x)"),
    ("log(1 - exp)",   CANCELS,   "log(1 - exp(x))",              "log1mexp(x)"),
    ("log(exp - 1)",   OVERFLOWS, "log(exp(x) - 1)",              "x + log1mexp(-x)"),
    ("tanh",           OVERFLOWS, "(exp(x) - exp(-x)) / (exp(x) + exp(-x))", "tanh(x)"),
    ("tanh",           OVERFLOWS, "(exp(2*x) - 1) / (exp(2*x) + 1)",         "tanh(x)"),
    ("tanh",           CANCELS,   "2 * sigmoid(x) - 1",           "tanh(x / 2)"),
    ("1 - tanh²",      CANCELS,   "1 - tanh(x)**2",               "sech2(x)"),
    ("log(1 - tanh²)", CANCELS,   "log(1 - tanh(x)**2)",          "-2 * log_cosh(x)"),
    ("log-cosh",       OVERFLOWS, "log(cosh(x))",                 "log_cosh(x)"),
    ("log-cosh",       OVERFLOWS, "log(2 * cosh(x))",             "log_cosh(x) + log(2)"),
    ("variance",       CANCELS,   "mean(x**2) - mean(x)**2",      "var(x)"),
    ("log1p",          ROUNDS,    "log(1 + x)",                   "log1p(x)"),
]
# fmt: on
