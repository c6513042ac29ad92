// The steps of both passes, for the cards that are on show. Every equation must be true as it is
// printed, so operands get the digits that their arithmetic needs, or the arithmetic is left out.

const LISTED = 8; // terms of a sum
const SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹";

const symbol = (name) =>
  /[-+*/ <>=]/.test(name) && !/^\([^()]*\)$/.test(name) ? `(${name})` : name;
const derivative = (top, bottom) => `∂${symbol(top)}/∂${symbol(bottom)}`;
const box = (caption, formula, value) => ({ caption, formula, value });
const signed = (x, digits) => (isNumber(x) && x < 0 ? `(${brief(x, digits)})` : brief(x, digits));

// An operand's name, which a plain number does not have, and its value.
function operand(graph, j) {
  const constant = graph.constants[-1 - j];
  return j >= 0
    ? [graph.names[j], graph.values[j]]
    : Array.isArray(constant)
      ? constant
      : ["", constant];
}

// How many digits the operands of a vertex need, to give its value; 0 if no number of them will.
function forwardDigits(graph, i) {
  const values = graph.inputs[i].map((j) => operand(graph, j)[1]);
  const combine = ARITHMETIC[graph.form(i).arithmetic];
  return combine ? digitsFor(combine, values, graph.values[i]) : (graph.digits[i] ?? DIGITS);
}

// A formula of vertex `i` with its blanks filled by names or, with `numbers`, by values.
function filled(graph, i, formula, numbers = false) {
  const digits = forwardDigits(graph, i) || DIGITS;
  return formula
    .replace(/\ue000(\w+)\ue001/g, (whole, what, at) => {
      if (what === "out" || what === "top")
        return symbol(what === "out" ? graph.names[i] : graph.top);
      const [name, value] = operand(graph, graph.inputs[i][what]);
      if (name && !numbers) return symbol(name);
      const text = brief(value, digits);
      const raised = /^[\^⁰¹²³⁴⁵⁶⁷⁸⁹]/.test(formula.slice(at + whole.length));
      const leads = /(^|[(\[]|, )$/.test(formula.slice(0, at));
      return (text[0] === "−" && (raised || !leads)) || (raised && text.includes("e"))
        ? `(${text})`
        : text;
    })
    .replace(/\^(\d+)(?![\d.e])/g, (_, power) => [...power].map((d) => SUPERSCRIPTS[d]).join(""));
}

const notesOf = (graph, i) => (graph.notes[i] ?? []).map((note) => filled(graph, i, note));

// ∂y/∂x counts every path from x to y. If there are others, this says which one is meant.
function edgeName(graph, i, position) {
  const row = graph.inputs[i];
  const j = row[position];
  const name = derivative(graph.names[i], operand(graph, j)[0]);
  if (row.indexOf(j) !== row.lastIndexOf(j)) {
    const written = (p) => graph.form(i).forward.indexOf(`\ue000${p}\ue001`);
    const uses = [...row.keys()]
      .filter((p) => row[p] === j)
      .sort((p, q) => written(p) - written(q));
    const k = uses.indexOf(position);
    return `${name}|${uses.length === 2 ? ["left", "right"][k] : `use ${k + 1}`}`;
  }
  const reached = new Set(j < 0 ? [] : row.filter((k) => k > j));
  for (const k of reached) {
    // the set grows as we go
    if (graph.inputs[k].includes(j)) return `${name}|direct`;
    for (const earlier of graph.inputs[k]) if (earlier > j) reached.add(earlier);
  }
  return name;
}

// The box for one operand's local derivative; null if that is a Jacobian.
function localBox(graph, i, position, digits = DIGITS) {
  const local = graph.locals[i][position];
  if (local === null) return null;
  const value = brief(local, digits);
  const rule = graph.form(i).backward?.[position];
  const formula = rule ? filled(graph, i, rule) : "";
  if (!isNumber(graph.values[i])) return box("local derivative, entry by entry", formula, value);
  const isPlain = /^\(?−?[\d.]+(e−?\d+)?\)?$/.test(formula);
  return box(
    "local derivative",
    [edgeName(graph, i, position), isPlain ? "" : formula].filter(Boolean).join(" = "),
    value,
  );
}

function forwardStory(card) {
  const { graph, vertex: i } = card;
  const result = box(
    i === null && card.shown.length > 1 ? "values" : "value",
    card.title,
    brief(card.value),
  );
  if (i === null) return { boxes: [{ ...result, formula: "" }] };
  const { forward, op } = graph.form(i);
  const plain =
    graph.inputs[i].every((j) => isNumber(operand(graph, j)[1])) && isNumber(card.value);
  const numbers = plain && forwardDigits(graph, i) && forward.includes("\ue000");
  const made = box(op, filled(graph, i, forward), numbers ? filled(graph, i, forward, true) : "");
  return {
    boxes: [made, "=", result],
    notes: notesOf(graph, i).filter((note) => note.endsWith("constant")),
  };
}

function backwardStory(edge) {
  const { graph, vertex: i, shown } = edge.target;
  const parts = edge.links.map(([user, position]) => contribution(graph, user, position));
  const whole = edge.source.shown.length === 1 ? added(parts) : null;
  const upstream = (digits) =>
    shown.length === 1
      ? box(
          "upstream gradient",
          derivative(graph.top, graph.names[shown[0]]),
          brief(edge.target.gradient, digits),
        )
      : box("upstream gradients", "", brief(edge.target.gradient));
  if (i === null || parts.length > 1) {
    // many edges, or a closed group: there is no one factor
    const caption =
      whole !== null || parts.length === 1
        ? "contribution"
        : `${counted(parts.length)} contributions`;
    return {
      boxes: [
        upstream(),
        "→",
        box(`${caption} to ${edge.source.title}`, "", brief(whole ?? pooled(parts))),
      ],
    };
  }
  const [[, position]] = edge.links;
  const [to, local, notes] = [
    operand(graph, graph.inputs[i][position])[0],
    graph.locals[i][position],
    notesOf(graph, i),
  ];
  const last = box(`contribution to ${to}`, "", brief(parts[0]));
  if (local === null) {
    const rule = graph.form(i).backward?.[position];
    return {
      boxes: [upstream(), "→", { ...last, formula: rule ? filled(graph, i, rule) : "" }],
      notes,
    };
  }
  const digits = entriesOf(local)
    ? digitsFor(ARITHMETIC["*"], [graph.gradients[i], local], parts[0])
    : DIGITS;
  if (!digits) {
    // as where an entry was not selected: it adds 0, even if its slope is infinite
    const why = "The rule's contribution is not the plain product here.";
    return {
      boxes: [upstream(), "and", localBox(graph, i, position), "→", last],
      notes: [...notes, why],
    };
  }
  return { boxes: [upstream(digits), "×", localBox(graph, i, position, digits), "=", last], notes };
}

// The contributions to a card so far, and their total.
function sumStory(card, arrived, waiting) {
  const more = `${waiting} more to come`;
  if (card.shown.length > 1)
    return waiting ? more : `gradients of ${card.title}: ${brief(card.gradient)}`;
  const {
    graph,
    shown: [j],
  } = card;
  const own = (edge) => edge.links.filter(([i, position]) => graph.inputs[i][position] === j);
  const terms = arrived
    .filter((edge) => own(edge).length)
    .map((edge) => added(own(edge).map((link) => contribution(graph, ...link))));
  const known = terms.length > 0 && !terms.includes(null);
  const sum = waiting ? (known ? added(terms) : null) : card.gradient;
  if (sum === null) return waiting ? more : "";
  const digits =
    known && terms.length > 1 && terms.length <= LISTED ? digitsFor(total, terms, sum) : 0;
  const adding = digits
    ? `${terms.map((x, k) => (k ? signed : brief)(x, digits)).join(" + ")} = `
    : "";
  return waiting
    ? `so far ${adding}${brief(sum)}; ${more}`
    : `${derivative(graph.top, graph.names[j])} = ${adding}${brief(sum)}`;
}

// In a step, `cards` and `edges` light up, and the cards in `values` and `gradients` now show them.
function stepsOf(scenes) {
  const step = (phase, scene, title, fields) => ({
    phase,
    title: scenes.length > 1 && scene ? `${scene.graph.title}: ${title}` : title,
    graph: scene?.graph,
    cards: [],
    edges: [],
    values: [],
    gradients: [],
    story: () => ({}),
    ...fields,
  });
  const isGiven = (card) => !card.graph.form(card.shown[0]).op;
  const caveats = scenes.map((scene) => scene.graph.caveat).filter(Boolean);
  const values = scenes.flatMap((scene) => scene.cards.filter(isGiven));
  const steps = [
    step("forward", null, "The inputs are given. Step on to compute the rest.", { values }),
  ];
  if (scenes.some((scene) => scene.cards.some((card) => card.vertex === null))) {
    steps[0].story = () => ({ notes: ["Click a group, or a stack of repeats, to open it."] });
  }
  for (const scene of scenes) {
    for (const card of scene.cards.filter((c) => !isGiven(c))) {
      const fields = {
        cards: [card],
        edges: card.into,
        values: [card],
        story: () => forwardStory(card),
      };
      steps.push(step("forward", scene, `Compute ${card.title}`, fields));
    }
  }
  for (const scene of scenes.filter(({ graph }) => graph.gradients[graph.last] !== null)) {
    const { graph, cards, cardOf } = scene;
    const carries = (edge) => edge.links.length > 0;
    const waiting = new Map(cards.map((card) => [card, card.from.filter(carries).length]));
    const arrived = new Map(cards.map((card) => [card, []]));
    const [last, name] = [cardOf[graph.last], graph.names[graph.last]];
    const seed = box("gradient", derivative(graph.top, name), brief(graph.gradients[graph.last]));
    const story = () => ({ boxes: [seed], notes: caveats });
    steps.push(
      step("backward", scene, `Start from ${name}`, {
        cards: [last],
        gradients: waiting.get(last) ? [] : [last],
        story,
      }),
    );
    for (const edge of cards.toReversed().flatMap((card) => card.into.filter(carries))) {
      const { source, target } = edge;
      const [left, count] = [waiting.get(source) - 1, arrived.get(source).push(edge)];
      waiting.set(source, left);
      steps.push(
        step("backward", scene, `From ${target.title} back to ${source.title}`, {
          cards: [target, source],
          edges: [edge],
          gradients: left ? [] : [source],
          story: () => ({
            ...backwardStory(edge),
            sum: sumStory(source, arrived.get(source).slice(0, count), left),
          }),
        }),
      );
    }
  }
  if (data.ending) steps.push(step("backward", null, data.ending.title, endingOf(scenes)));
  return steps;
}

// The last step of several graphs: an input's gradient in each, the first that differs if any does.
function endingOf(scenes) {
  const { rows } = data.ending;
  const cards = rows.flatMap((row) => row.vertices.map((i, k) => scenes[k].cardOf[i]));
  if (!rows.length) return {};
  const listed = rows.slice(0, rows.every((row) => row.same) && rows.length <= 6 ? 6 : 1);
  const boxes = scenes.flatMap(({ graph }, k) => {
    const names = listed.map((row) => derivative(graph.top, graph.names[row.vertices[k]]));
    const values = listed.map((row) =>
      brief(graph.gradients[row.vertices[k]], row.same ? DIGITS : 8),
    );
    return [rows[0].same ? "=" : "≠", box(graph.title, names.join(", "), values.join(", "))];
  });
  return { cards: [...new Set(cards)], story: () => ({ boxes: boxes.slice(1) }) };
}

// Where a step is in the pass, in terms that do not depend on what is open.
function placeOf(step) {
  const [edge] = step.phase === "backward" ? step.edges : [];
  const link = edge?.links.reduce((a, b) => (b[0] < a[0] ? b : a));
  const vertex = link ? link[0] : step.cards[0]?.shown.at(-1);
  return { phase: step.phase, graph: step.graph, vertex, position: link?.[1] };
}

function stepAt(steps, scenes, { phase, graph, vertex, position }) {
  if (!graph) return phase === "forward" ? 0 : steps.length - 1;
  const card = scenes.find((scene) => scene.graph === graph).cardOf[vertex];
  const here = (step) => step.phase === phase && step.graph === graph && step.cards[0] === card;
  if (position === undefined) return Math.max(steps.findIndex(here), 0);
  const exact = (step) =>
    here(step) && step.edges[0]?.links.some(([i, p]) => i === vertex && p === position);
  // An edge that is now inside a closed card is passed once that card has its gradient.
  const found = [exact, (step) => step.gradients.includes(card), here].map((test) =>
    steps.findIndex(test),
  );
  return found.find((k) => k >= 0) ?? 0;
}
