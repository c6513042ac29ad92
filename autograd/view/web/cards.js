// Draws scenes: an element for each card and frame, and one picture of all the edges.

const find = (selector) => root.querySelector(selector);
const [stage, canvas, world] = [".stage", ".canvas", ".world"].map(find);
const LONGEST_FORMULA = 30;
const MOST_CHIPS = 30; // with more cards than this, edges do not say what they carry

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(text, label, action, className = "") {
  return Object.assign(element("button", className, text), {
    title: label,
    ariaLabel: label,
    onclick: action,
  });
}

function cell(text, colours = {}) {
  const made = element("span", "cell", text);
  Object.assign(made.style, colours);
  return made;
}

function bars(counts) {
  const most = Math.max(...counts);
  const made = element("span", "bars", ...counts.map(() => element("i")));
  counts.forEach(
    (count, k) =>
      (made.children[k].style.height = count ? `max(1px, ${(100 * count) / most}%)` : 0),
  );
  return made;
}

// A value or a gradient: its entries, or their range with a histogram between its ends.
function numbersRow(what, x) {
  const entries = entriesOf(x);
  const paint = (entry) =>
    cell(
      numeral(entry, entries?.length === 1 ? 4 : 3),
      what === "grad" ? scale.colours(entry) : {},
    );
  const cells = (entries ?? [...new Set(x.range)]).map(paint);
  if (!entries && cells.length === 2)
    cells.splice(1, 0, x.histogram?.length ? bars(x.histogram) : "to");
  const row = element("div", "", ...cells);
  row.dataset.row = what;
  row.style.gridTemplateColumns = `repeat(${entries ? (x.shape?.at(-1) ?? 1) : cells.length || 1}, auto)`;
  if (!entries && (oddities(x) || !cells.length))
    row.append(element("span", "odd", oddities(x) || "empty"));
  return [element("small", "", what), row];
}

// "NaN begins here at [2, 0], round 45", where the round is that of each rolled block around it.
function originText(graph) {
  const rounds = [];
  for (let item = graph.origin.vertex; graph.homeOf(item); item = graph.homeOf(item)) {
    const { items } = graph.blockOf(item);
    if (items.length > 1)
      rounds.unshift(`${isNumber(item) ? "round" : item.name} ${counted(items.indexOf(item) + 1)}`);
  }
  return [graph.origin.text, ...rounds].join(", ");
}

function drawCard(card) {
  const { graph, items, shown, vertex } = card;
  const gradients = shown.map((i) => graph.gradients[i]).filter((g) => g !== null);
  card.title = titleOf(card);
  card.value = pooled(shown.map((i) => graph.values[i]));
  card.gradient = gradients.length ? pooled(gradients) : null;
  card.badValue = hasNaN(card.value) || shown.some((i) => graph.spoilt.has(i));
  card.badGradient = card.gradient !== null && !allFinite(card.gradient);
  card.isOrigin = Boolean(graph.origin) && card.members.includes(graph.origin.vertex);

  const [form, first] = [graph.form(shown[0]), graph.values[shown[0]]];
  const role = isNumber(items[0]) ? form.role : "group";
  const head = element("div", "", element("b", "name", card.title));
  const tags =
    role === "op" || role === "group" || card.title.startsWith(role)
      ? []
      : [form.custom ? "custom" : role];
  if (vertex !== null && form.op) {
    const formula = filled(graph, vertex, form.forward);
    head.append(` = ${formula.length + card.title.length <= LONGEST_FORMULA ? formula : form.op}`);
  } else if (role === "group") {
    if (shown.length === 1) head.append(` → ${graph.names[shown[0]]}`);
    if (items.length === 1 && items[0].path)
      tags.push(items[0].path.split(".").slice(-2).join(".").replace(/^\d+$/, "[$&]"));
  } else if (form.op && !card.title.startsWith(form.op) && !card.title.endsWith(" ops"))
    tags.push(form.op);
  if (!isNumber(first)) tags.push(shapeText(first.shape), ...(first.dtype ? [first.dtype] : []));

  const rows = element("div", "rows", ...numbersRow("value", card.value));
  if (card.gradient !== null) rows.append(...numbersRow("grad", card.gradient));
  card.element = element("div", `node ${role}${items.length > 1 ? " rolled" : ""}`, head, rows);
  if (tags.length === 1 && card.title.length < 12 && !form.op)
    head.append(" ", element("span", "tags", tags[0]));
  else if (tags.length) rows.before(element("div", "tags", tags.join(" · ")));
  if (card.isOrigin) head.before(element("div", "origin", originText(graph)));
  Object.assign(card.element, { card, tabIndex: 0, role: "button" });
  if (vertex === null) card.element.title = "Click to open";
  return card.element;
}

// A frame's title closes it. That of a rolled block also chooses the instance.
function drawHead(frame, change) {
  const { graph, block, item } = frame;
  if (!block) return graph.title ? element("div", "head", element("b", "", graph.title)) : null;
  const name = isNumber(item) ? (graph.form(item).op ?? graph.form(item).role) : item.name;
  const close = () =>
    change(graph, item, () =>
      block.items.length > 1 ? (block.chosen = null) : (item.open = false),
    );
  const path = item.path && block.items.length === 1 ? ` ${item.path}` : "";
  const head = element("div", "head", button(`▾ ${name}${path}`, `Close ${name}`, close, "shut"));
  if (block.items.length === 1) return head;
  const [k, count] = [block.items.indexOf(item), block.items.length];
  const go = (n, control) => {
    const next = block.items[Math.min(Math.max(Math.round(n) || 0, 0), count - 1)];
    change(graph, next, () => turn(block, next), control, item);
  };
  const number = Object.assign(element("input", "instance"), {
    type: "number",
    value: k + 1,
    ariaLabel: "Instance",
  });
  number.style.width = `${1.2 + 0.6 * String(count).length}em`;
  number.onchange = () => {
    number.onchange = null; // taking the field off the page would fire it again
    go(number.value - 1, ".instance");
  };
  head.append(
    button("‹", "Previous instance", () => go(k - 1, ".previous"), "previous"),
    number,
    `of ${counted(count)} `,
    button("›", "Next instance", () => go(k + 1, ".following"), "following"),
  );
  return head;
}

const framesIn = (frame) => [frame, ...frame.inside.filter((b) => b.inside).flatMap(framesIn)];

// Makes the elements, and measures them.
function drawScenes(scenes, change) {
  const [cards, frames] = [scenes.flatMap((s) => s.cards), scenes.flatMap((s) => framesIn(s.top))];
  for (const frame of frames) {
    frame.head = drawHead(frame, change);
    frame.element = frame.head && element("div", "frame", frame.head);
  }
  const drawn = frames.filter((frame) => frame.head);
  const wires = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  world.replaceChildren(...drawn.map((frame) => frame.element), wires, ...cards.map(drawCard));
  for (const card of cards)
    [card.width, card.height] = [card.element.offsetWidth, card.element.offsetHeight];
  for (const frame of drawn)
    [frame.headWidth, frame.headHeight] = [frame.head.offsetWidth + 2, frame.head.offsetHeight];
}

// Edges that meet one side of a card are spread along it.
function spreadEnds(card, most) {
  for (const [all, end, step] of [
    [card.into, -1, -1],
    [card.from, 0, 1],
  ]) {
    const edges = all.filter((edge) => edge.hops.length);
    const room = Math.min(most, (0.7 * card.across) / edges.length);
    edges.sort((a, b) => a.points.at(end + 2 * step)[1] - b.points.at(end + 2 * step)[1]);
    edges.forEach((edge, k) => {
      const level = edge.points.at(end)[1];
      for (let n = end; n !== end + 3 * step; n += step) {
        const point = edge.points.at(n);
        if (n !== end + 2 * step && point[1] === level)
          point[1] += room * (k - (edges.length - 1) / 2);
      }
    });
  }
}

function arrangeScenes(scenes, laid) {
  const { em, sideways, reversed, along } = laid;
  const xy = ([u, v]) => (sideways ? [reversed ? along - u : u, v] : [v, reversed ? along - u : u]);
  const put = ({ element: { style }, corner: [u, v], along: length, across, inside }) => {
    const [x, y] = xy([reversed ? u + length : u, v]);
    Object.assign(style, { left: `${x}px`, top: `${y}px` });
    if (inside)
      Object.assign(style, {
        width: `${sideways ? length : across}px`,
        height: `${sideways ? across : length}px`,
      });
  };
  const [cards, edges] = [scenes.flatMap((s) => s.cards), scenes.flatMap((s) => s.edges)];
  [...cards, ...scenes.flatMap((s) => framesIn(s.top)).filter((frame) => frame.head)].forEach(put);
  for (const edge of edges) edge.points = edge.hops.flatMap((hop) => hop.points);
  for (const card of cards) spreadEnds(card, (sideways ? 1.3 : 3.2) * em);

  Object.assign(world.style, { width: `${laid.width}px`, height: `${laid.height}px` });
  const tip = ([u, v], [du, dv], name) => {
    const corners = [
      [0, 0],
      [-0.6, 0.28],
      [-0.6, -0.28],
    ].map(([a, b]) => xy([u + em * (a * du - b * dv), v + em * (a * dv + b * du)]));
    return `<path class="tip ${name}" d="M${corners.join(" ")}Z"/>`;
  };
  const side = (card, share) => [card.corner[0] + share * card.along, card.corner[1] + card.across];
  const wires = world.querySelector("svg");
  wires.innerHTML = edges
    .map((edge) => {
      let [path, heading] = ["", [1, 0]];
      if (edge.hops.length) {
        const { points } = edge;
        const steps = points.slice(1).map((b, k) => [points[k], b]);
        path = steps
          .map(
            ([a, b]) =>
              `C${xy([(a[0] + b[0]) / 2, a[1]])} ${xy([(a[0] + b[0]) / 2, b[1]])} ${xy(b)}`,
          )
          .join("");
        const [a, b] =
          steps.findLast(([p, q]) => Math.abs(q[0] - p[0]) >= 0.9 * laid.gap) ?? steps.at(-2);
        edge.middle = xy([(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]);
      } else {
        // it leads to the next round, and goes round the side
        const [a, b] = (edge.points = [side(edge.source, 0.4), side(edge.target, 0.6)]);
        const out = Math.max(a[1], b[1]) + 3 * em;
        [path, heading] = [`C${xy([a[0], out])} ${xy([b[0], out])} ${xy(b)}`, [0, -1]];
        edge.middle = xy([(a[0] + b[0]) / 2, out - em]);
      }
      const ends =
        tip(edge.points.at(-1), heading, "onward") +
        tip(edge.points[0], [-heading[0], heading[1]], "backward");
      return `<g class="edge${edge.hops.length ? "" : " returning"}"><path class="wire" d="M${xy(edge.points[0])}${path}"/>${ends}</g>`;
    })
    .join("");

  for (const chip of world.querySelectorAll(".chip")) chip.remove();
  edges.forEach((edge, e) => {
    edge.element = wires.children[e];
    const part = edge.links.length === 1 ? contribution(edge.source.graph, ...edge.links[0]) : null;
    edge.chip =
      isNumber(part) && cards.length <= MOST_CHIPS
        ? cell(numeral(part, 3), scale.colours(part))
        : null;
    if (!edge.chip) return;
    edge.chip.classList.add("chip");
    Object.assign(edge.chip.style, { left: `${edge.middle[0]}px`, top: `${edge.middle[1]}px` });
    world.append(edge.chip);
  });
}
