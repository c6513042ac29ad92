// Numbers as text and as colours, as numerals.py, digits.py and colours.py make them for pictures.
// "Numbers" are one number, or an array: {shape, entries} if small, and {shape, range, ...} if not.

const DIGITS = 4;
const BINS = 14;
const isNumber = (x) => typeof x === "number";
const counted = (n) => n.toLocaleString("en");
const entriesOf = (x) => (isNumber(x) ? [x] : x.entries);
const shapeText = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;

function numeral(x, digits = DIGITS) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const size = Math.abs(x);
  const whole = Number.isInteger(x) ? size < 1e6 : size >= 10 ** digits && size < 1e5;
  const near = Number(x.toPrecision(digits));
  const plain = Math.abs(near) >= 1e-4 && Math.abs(near) < 10 ** digits;
  const text = whole ? String(Math.round(x)) : plain ? String(near) : near.toExponential();
  return text.replace("e+", "e").replaceAll("-", "−");
}

function rounded(x, digits) {
  return Number.isFinite(x) ? Number(numeral(x, digits).replaceAll("−", "-")) : x;
}

function agrees(got, result) {
  const shown = rounded(result, DIGITS);
  if (!shown || !Number.isFinite(shown)) return got === shown || Object.is(got, shown);
  return (
    Math.abs(got - shown) <= 0.99 * 10 ** (Math.floor(Math.log10(Math.abs(shown))) + 1 - DIGITS)
  );
}

// The fewest digits with which `combine(operands)` gives the result as printed; 0 if none do.
function digitsFor(combine, operands, result) {
  const [wanted, rows] = [entriesOf(result), operands.map(entriesOf)];
  if (!wanted || rows.some((row) => row?.length !== 1 && row?.length !== wanted.length)) return 0;
  for (let digits = DIGITS; digits <= 17; digits++) {
    const at = (k) => combine(rows.map((row) => rounded(row[k % row.length], digits)));
    if (wanted.every((x, k) => agrees(at(k), x))) return digits;
  }
  return 0;
}

const total = (terms) => terms.reduce((a, b) => a + b, 0);
const ARITHMETIC = {
  "+": total,
  "-": ([a, b]) => a - b,
  "*": ([a, b]) => a * b,
  "/": ([a, b]) => a / b,
  "·": ([bias, ...xs]) => total(xs.slice(xs.length / 2).map((x, k) => xs[k] * x)) + bias,
};

// The sum of some numbers; null if they are arrays whose entries the page does not have.
function added(terms) {
  if (terms.length === 1) return terms[0];
  if (terms.every(isNumber)) return total(terms);
  if (!terms.every((x) => x.entries)) return null;
  return {
    shape: terms[0].shape,
    entries: terms[0].entries.map((_, k) => total(terms.map((x) => x.entries[k]))),
  };
}

// The entries of several nodes, as one large array.
function pooled(all) {
  if (all.length === 1) return all[0];
  const odd = [0, 0, 0];
  const points = []; // [where, how many entries]
  let [low, high, size, even] = [Infinity, -Infinity, 0, true];
  const reach = (x) => ([low, high] = [Math.min(low, x), Math.max(high, x)]);
  for (const x of all) {
    size += isNumber(x) ? 1 : x.shape.reduce((a, b) => a * b, 1);
    for (const entry of entriesOf(x) ?? []) {
      if (Number.isFinite(entry)) {
        points.push([entry, 1]);
        reach(entry);
      } else odd[Number.isNaN(entry) ? 0 : entry > 0 ? 1 : 2]++;
    }
    x.odd?.forEach((count, k) => (odd[k] += count));
    x.range?.forEach(reach);
    if (x.range?.length) {
      const [a, b] = x.range;
      even &&= Boolean(x.histogram);
      if (a === b) points.push([a, x.shape.reduce((m, n) => m * n, 1)]);
      x.histogram?.forEach((count, k) => points.push([a + ((k + 0.5) / BINS) * (b - a), count]));
    }
  }
  const histogram = Array(even && low < high && size > 16 ? BINS : 0).fill(0);
  for (const [x, count] of histogram.length ? points : []) {
    histogram[Math.min(Math.floor(((x / 2 - low / 2) / (high / 2 - low / 2)) * BINS), BINS - 1)] +=
      count;
  }
  return { shape: [size], range: low <= high ? [low, high] : [], odd, histogram };
}

function oddities(x) {
  const names = ["NaN", "∞", "−∞"];
  return (x.odd ?? [])
    .flatMap((count, k) => (count ? `${counted(count)} × ${names[k]}` : []))
    .join(", ");
}

const hasNaN = (x) => entriesOf(x)?.some(Number.isNaN) ?? x.odd?.[0] > 0;
const allFinite = (x) => entriesOf(x)?.every(Number.isFinite) ?? !oddities(x);

function brief(x, digits = DIGITS) {
  if (isNumber(x)) return numeral(x, digits);
  if (!x.entries) {
    const size = x.shape.length > 1 ? x.shape.join("×") : `${counted(x.shape[0])} entries`;
    const ends = [...new Set(x.range)].map((end) => numeral(end, digits));
    const span = ends.length === 1 && !oddities(x) ? `all ${ends[0]}` : ends.join(" … ");
    return `[${size}: ${[span, oddities(x)].filter(Boolean).join(", ") || "empty"}]`;
  }
  const width = x.shape.at(-1);
  const row = (k) =>
    `[${x.entries
      .slice(k * width, (k + 1) * width)
      .map((e) => numeral(e, digits))
      .join(", ")}]`;
  return x.shape.length === 1
    ? row(0)
    : `[${Array.from({ length: x.shape[0] }, (_, k) => row(k)).join(", ")}]`;
}

// Orange if positive and blue if negative. `share` runs from 0 for the palest to 1.
function tint(x, share) {
  if (!x || !Number.isFinite(x))
    return { background: x === 0 ? "#56606e" : "#b3004b", color: "#fff" };
  const [pale, deep] =
    x > 0
      ? [
          [255, 241, 222],
          [245, 152, 48],
        ]
      : [
          [228, 240, 253],
          [92, 164, 236],
        ];
  return {
    background: `rgb(${pale.map((c, k) => Math.round(c + (deep[k] - c) * share))})`,
    color: "#1b2430",
  };
}

// A logarithmic scale over the gradients of the page, of two to twelve powers of ten.
const scale = (() => {
  let [least, most] = [Infinity, -Infinity];
  for (const g of data.graphs.flatMap((graph) => graph.gradients)) {
    for (const x of g === null ? [] : (entriesOf(g) ?? g.range)) {
      if (x && Number.isFinite(x))
        [least, most] = [Math.min(least, Math.abs(x)), Math.max(most, Math.abs(x))];
    }
  }
  const top = most > 0 ? Math.round(Math.log10(most)) : 0;
  const span =
    most > 0 ? Math.min(Math.max(2 * Math.round((top - Math.log10(least)) / 2), 2), 12) : 2;
  const sizes = [0, 1, 2].map((k) => 10 ** (top - (span * k) / 2));
  return {
    ticks: [...sizes.map((size) => -size), 0, ...sizes.reverse()],
    colours: (g) =>
      tint(g, Math.min(Math.max(1 + (Math.log10(Math.abs(g)) - top) / span, 0), 1) ** 1.5),
  };
})();
