// The state of the page, and what each button, key and click does to it.

const [slider, search, details] = [".slider", ".search", ".details"].map(find);
const PLAY_INTERVAL = 1100; // milliseconds
const SMALL_GRAPH = 30; // vertices; such a graph starts with every group open
const MOST_TRIES = 12; // of opening a group, to see how much the window can show
const EDGES_TRIED = 600_000; // in all those tries, so that a huge graph opens quickly
let scenes, steps, laid, timer, selected;
let [at, matches, nextMatch] = [0, [], 0];
let spot = { phase: "forward" }; // the place in the pass, which opening and closing keep

// Laying out

// The way of laying out that shows the cards largest. One row is worth some size.
function bestLayout(directions) {
  const em = emSize();
  const chips = scenes.some((scene) => scene.cards.some((card) => isNumber(card.gradient) && card.into.length && card.from.length));
  const tried = directions.flatMap((direction) => {
    const [sideways, reversed] = [direction === "LR" || direction === "RL", direction === "RL" || direction === "BT"];
    const style = { em, direction, sideways, reversed, gap: (sideways ? (chips ? 4.2 : 2.4) : chips ? 2.6 : 1.8) * em, limit: Infinity };
    const whole = layOut(scenes, style);
    const limits = zoomToFit(whole) < 0.85 ? [0.56, 0.38, 0.28, 0.2] : [];
    return [whole, ...limits.map((share) => layOut(scenes, { ...style, limit: share * whole.along }))];
  });
  const natural = (way) => way.sideways && stage.clientWidth > 600;
  const worth = (way) => Math.min(zoomToFit(way), 1) * (way.limit === Infinity ? 1 : natural(way) ? 0.85 : 0.6);
  const best = tried.reduce((a, b) => (worth(b) > 1.03 * worth(a) ? b : a));
  // What is too large to read anyway is easier to follow in one line.
  const plain = tried.filter((way) => way.limit === Infinity).reduce((a, b) => (worth(b) > worth(a) ? b : a));
  return layOut(scenes, zoomToFit(best) < 0.35 ? plain : best);
}

function build(direction = data.direction) {
  scenes = data.graphs.map(sceneOf);
  drawScenes(scenes, change);
  laid = bestLayout(direction ? [direction] : ["LR", "TB"]);
}

function show() {
  arrangeScenes(scenes, laid);
  steps = stepsOf(scenes);
  slider.max = steps.length - 1;
  highlight();
}

// Starts with the groups that the options name and then, largest first, those that leave it readable.
function openAtStart() {
  for (const graph of data.graphs) {
    for (const group of graph.groups.slice(1)) {
      group.depth = (group.home.depth ?? 0) + 1;
      const all = data.depth === null ? graph.inputs.length <= SMALL_GRAPH : group.depth <= data.depth;
      const first = graph.blockOf(group).items[0] === group;
      if (first && (group.wanted || (all && group.wanted === null && group.home.open))) expose(graph, group);
    }
  }
  build();
  const refused = new Set();
  const edges = total(data.graphs.map((graph) => total(graph.inputs.map((row) => row.length))));
  let cards = scenes.flatMap((scene) => scene.cards);
  let undone = false;
  for (let tries = Math.min(MOST_TRIES, EDGES_TRIED / edges); data.depth === null && tries >= 1; tries--) {
    const closed = cards.filter(({ block, items: [item] }) => item.wanted === null && block.chosen === null && !refused.has(block));
    // A layer's inside is one op and its weights, which says no more than its name.
    const worthIt = closed.filter(({ items: [group] }) => group.blocks.length > 3 || group.blocks.some((b) => !isNumber(b.items[0])));
    const [card] = worthIt.sort((a, b) => b.members.length - a.members.length);
    if (!card) break;
    expose(card.graph, card.items[0]);
    build();
    undone = zoomToFit(laid) < 0.9 * READABLE && cards.length > 2 && card.items[0].blocks.length > 1;
    if (undone) [card.block.chosen, card.items[0].open] = [null, false], refused.add(card.block);
    else cards = scenes.flatMap((scene) => scene.cards);
  }
  if (undone) build();
}

// Opens, closes or turns something, and comes back to the same place in the pass and on the screen.
function change(graph, item, alter, control, previous) {
  play(false);
  const elementOf = (thing) => {
    const scene = scenes.find((s) => s.graph === graph);
    const frame = framesIn(scene.top).find((f) => f.item === thing);
    return frame?.element ?? scene.cardOf[isNumber(thing) ? thing : thing.members.at(-1)].element;
  };
  const before = bounds([elementOf(previous ?? item)]);
  if (previous !== undefined) { // the step and the details move to the new instance
    const [from, to] = [previous, item].map((thing) => (isNumber(thing) ? [thing] : thing.members));
    const moved = (old) => (old?.graph === graph ? { ...old, vertex: to[from.indexOf(old.vertex)] ?? old.vertex } : old);
    [spot, selected] = [moved(spot), moved(selected)];
  }
  alter();
  build(laid.direction);
  show();
  const [after, { held }] = [bounds([elementOf(item)]), camera];
  go(stepAt(steps, scenes, spot), false);
  if (selected) select(selected.graph, selected.vertex);
  if (zoomToFit(laid) >= 0.9 * READABLE && (held || !camera.moved)) fit(laid, held);
  else {
    aim({ x: camera.x + before.left - after.left, y: camera.y + before.top - after.top });
    reveal([elementOf(item)]);
  }
  (control ? elementOf(item).querySelector(control) : root).focus({ preventScroll: true });
}

// Stepping

// With `moving` false the step is shown again, after the cards have changed.
function go(number, moving = true) {
  at = Math.max(0, Math.min(number, steps.length - 1));
  const [step, past] = [steps[at], steps.slice(0, at + 1)];
  if (moving) spot = placeOf(step);
  const [valued, graded] = ["values", "gradients"].map((what) => new Set(past.flatMap((s) => s[what])));
  const carried = new Set(past.flatMap((s) => (s.phase === "backward" ? s.edges : [])));
  for (const { graph, cards, edges, cardOf } of scenes) {
    // A rolled card holds later rounds too, but none is faulty before the first that is.
    const start = graph.origin && cardOf[graph.origin.vertex];
    const begun = !start || (graph.origin.phase === "forward" ? valued : graded).has(start);
    const spoiling = begun || graph.origin.phase === "backward";
    for (const card of cards) {
      const bad = (card.badValue && valued.has(card) && spoiling) || (card.badGradient && graded.has(card));
      const faulty = bad || (card.isOrigin && begun);
      const states = { valued: valued.has(card), graded: graded.has(card), active: step.cards.includes(card), begun, faulty };
      for (const [name, on] of Object.entries(states)) card.element.classList.toggle(name, on);
    }
    for (const edge of edges) {
      for (const part of [edge.element, edge.chip]) {
        part?.classList.toggle("carried", carried.has(edge));
        part?.classList.toggle("active", step.edges.includes(edge));
      }
    }
  }

  const { boxes = [], notes = [], sum = "" } = step.story();
  const origin = step.cards[0]?.isOrigin && step.graph?.origin.phase === step.phase ? [originText(step.graph)] : [];
  root.classList.toggle("backward", step.phase === "backward");
  slider.value = at;
  find(".count").textContent = `${at} / ${slider.max}`;
  find(".phase").textContent = step.phase;
  find(".title").textContent = step.title;
  find(".sum").textContent = sum;
  find(".boxes").replaceChildren(...boxes.map(drawBox));
  find(".notes").replaceChildren(...[...origin, ...notes].map((note) => element("span", "", note)));
  if (!moving || camera.held || !step.cards.length) return;
  step.graph ? reveal(step.cards.map((card) => card.element)) : fit(laid, false); // the ending is about every graph
}

function drawBox(item) {
  if (typeof item === "string") return element("span", "sign", item);
  const made = element("div", "box", ...["caption", "formula", "value"].map((part) => element("div", part, item[part])));
  made.lastChild.classList.toggle("long", item.value.length > 18);
  return made;
}

function play(on) {
  clearInterval(timer);
  timer = null;
  find("[data-do=play]").textContent = on ? "Pause" : "Play";
  if (!on) return;
  if (at === steps.length - 1) go(0);
  timer = setInterval(() => {
    go(at + 1);
    if (at === steps.length - 1) play(false);
  }, PLAY_INTERVAL);
}

function stepTo(number) {
  play(false);
  go(number);
}

// Details and search

const sceneFor = (graph) => scenes.find((scene) => scene.graph === graph);

function highlight() {
  const found = new Set(matches.map(({ graph, item }) => sceneFor(graph).cardOf[isNumber(item) ? item : item.outputs[0]]));
  const chosen = selected && sceneFor(selected.graph).cardOf[selected.vertex];
  for (const card of scenes.flatMap((scene) => scene.cards)) {
    card.element.classList.toggle("match", found.has(card));
    card.element.classList.toggle("chosen", card === chosen);
  }
}

function select(graph, vertex) {
  selected = graph && { graph, vertex };
  details.hidden = !selected;
  highlight();
  if (!selected) return;
  const header = element("header", "", element("b", "", graph.names[vertex] || "a constant"), button("✕", "Close (Esc)", actions.close, "close"));
  details.replaceChildren(header, detailsOf(graph, vertex, visit));
}

// Shows an item, wherever it is hidden.
function visit(graph, item) {
  if (!isNumber(item) || sceneFor(graph).cardOf[item].vertex !== item) change(graph, item, () => expose(graph, item));
  const vertex = isNumber(item) ? item : item.outputs.at(-1);
  select(graph, vertex);
  if (!camera.moved) fit(laid, camera.held); // the details have taken some of the room
  reveal([sceneFor(graph).cardOf[vertex].element]);
}

function press({ graph, items: [item], vertex }) {
  if (vertex !== null) return visit(graph, vertex);
  change(graph, item, () => expose(graph, item));
  if (isNumber(item)) visit(graph, item);
}

search.addEventListener("input", () => {
  [matches, nextMatch] = [matchesFor(search.value), 0];
  find(".found").textContent = search.value.trim() ? `${counted(matches.length)} found` : "";
  highlight();
});

// Controls

const actions = {
  first: () => stepTo(0),
  back: () => stepTo(at - 1),
  play: () => play(!timer),
  next: () => stepTo(at + 1),
  last: () => stepTo(Infinity),
  zoomIn: () => zoomBy(1.25),
  zoomOut: () => zoomBy(0.8),
  fit: () => fit(laid, true),
  legend: () => (find(".legend").hidden = !find(".legend").hidden),
  close() {
    if (details.contains(document.activeElement)) root.focus({ preventScroll: true });
    select(null);
    find(".legend").hidden = true;
  },
  origin() {
    const graph = data.graphs.find((g) => g.origin);
    visit(graph, graph.origin.vertex);
    const card = sceneFor(graph).cardOf[graph.origin.vertex];
    stepTo(steps.findIndex((s) => s.phase === graph.origin.phase && s.cards[0] === card && (s.edges.length || s.phase === "forward")));
  },
};
const keys = {
  Home: "first", ArrowLeft: "back", " ": "play", ArrowRight: "next", End: "last",
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", "?": "legend", Escape: "close",
};

for (const control of root.querySelectorAll("[data-do]")) control.addEventListener("click", actions[control.dataset.do]);
slider.addEventListener("input", () => stepTo(Number(slider.value)));
canvas.addEventListener("click", (event) => {
  if (dragged || event.target.closest(".head")) return;
  const card = event.target.closest(".node")?.card;
  card ? press(card) : select(null);
});
root.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === search && key === "Enter" && matches.length) {
    const { graph, item } = matches[nextMatch++ % matches.length];
    visit(graph, item);
    search.focus();
  } else if (target.card && (key === "Enter" || key === " ")) {
    event.preventDefault();
    press(target.card);
  } else if (key === "Escape" || !(target.matches(".search, .instance") || (key === " " && target.matches("button")))) {
    if (!Object.hasOwn(keys, key)) return;
    event.preventDefault();
    actions[keys[key]]();
  }
});

// Starting

// The whole graph if it can be read, and otherwise its beginning.
function settle() {
  fit(laid, camera.held);
  if (camera.held || camera.zoom >= 0.8 * READABLE) return;
  reveal((steps[at].cards.length ? steps[at] : (steps[1] ?? { cards: scenes[0].cards })).cards.map((card) => card.element));
  camera.moved = false;
}

let size = "";
new ResizeObserver(() => {
  if (!root.offsetWidth) return; // a notebook may hold the page out of sight, where nothing has a size
  if (size !== (size = `${root.offsetWidth} ${root.offsetHeight}`)) start();
  else if (!camera.moved) settle();
}).observe(stage);

function start() {
  scenes ? build() : openAtStart();
  show();
  go(stepAt(steps, scenes, spot), false);
  settle();
}

data.graphs.forEach(prepare);
find(".scale").append("gradient ", ...[...scale.ticks, NaN].map((g) => cell(numeral(g), scale.colours(g))));
const spoilt = data.graphs.find((graph) => graph.origin);
if (spoilt) Object.assign(find(".alarm"), { hidden: false, textContent: `Go to ${spoilt.origin.text.split(" begins")[0]}` });
if (root.offsetWidth) (size = `${root.offsetWidth} ${root.offsetHeight}`), start();
if (window.top === window) root.focus({ preventScroll: true });
