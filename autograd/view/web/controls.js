// The place in the pass, and what each button, key and click does to it.

const [slider, search, details] = [".slider", ".search", ".details"].map(find);
const PLAY_INTERVAL = 1100; // milliseconds
let timer, selected;
let [at, matches, nextMatch] = [0, [], 0];
let spot = { phase: "forward" }; // the place in the pass, which opening and closing keep

// Stepping

// With `moving` false the step is shown again, after the cards have changed.
function go(number, moving = true) {
  at = Math.max(0, Math.min(number, steps.length - 1));
  const [step, past] = [steps[at], steps.slice(0, at + 1)];
  if (moving) spot = placeOf(step);
  const [valued, graded] = ["values", "gradients"].map(
    (what) => new Set(past.flatMap((s) => s[what])),
  );
  const carried = new Set(past.flatMap((s) => (s.phase === "backward" ? s.edges : [])));
  for (const { graph, cards, edges, cardOf } of scenes) {
    // A rolled card holds later rounds too, but none is faulty before the first that is.
    const start = graph.origin && cardOf[graph.origin.vertex];
    const begun = !start || (graph.origin.phase === "forward" ? valued : graded).has(start);
    const spoiling = begun || graph.origin.phase === "backward";
    for (const card of cards) {
      const bad =
        (card.badValue && valued.has(card) && spoiling) || (card.badGradient && graded.has(card));
      const faulty = bad || (card.isOrigin && begun);
      const states = {
        valued: valued.has(card),
        graded: graded.has(card),
        active: step.cards.includes(card),
        begun,
        faulty,
      };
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
  const origin =
    step.cards[0]?.isOrigin && step.graph?.origin.phase === step.phase
      ? [originText(step.graph)]
      : [];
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
  const made = element(
    "div",
    "box",
    ...["caption", "formula", "value"].map((part) => element("div", part, item[part])),
  );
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
  const found = new Set(
    matches.map(
      ({ graph, item }) => sceneFor(graph).cardOf[isNumber(item) ? item : item.outputs[0]],
    ),
  );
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
  const header = element(
    "header",
    "",
    element("b", "", graph.names[vertex] || "a constant"),
    button("✕", "Close (Esc)", actions.close, "close"),
  );
  details.replaceChildren(header, detailsOf(graph, vertex, visit));
}

// Shows an item, wherever it is hidden.
function visit(graph, item) {
  if (!isNumber(item) || sceneFor(graph).cardOf[item].vertex !== item)
    change(graph, item, () => expose(graph, item));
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
    stepTo(
      steps.findIndex(
        (s) =>
          s.phase === graph.origin.phase &&
          s.cards[0] === card &&
          (s.edges.length || s.phase === "forward"),
      ),
    );
  },
};
const keys = {
  Home: "first",
  ArrowLeft: "back",
  " ": "play",
  ArrowRight: "next",
  End: "last",
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  0: "fit",
  "?": "legend",
  Escape: "close",
};

for (const control of root.querySelectorAll("[data-do]"))
  control.addEventListener("click", actions[control.dataset.do]);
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
  } else if (
    key === "Escape" ||
    !(target.matches(".search, .instance") || (key === " " && target.matches("button")))
  ) {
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
  reveal(
    (steps[at].cards.length ? steps[at] : (steps[1] ?? { cards: scenes[0].cards })).cards.map(
      (card) => card.element,
    ),
  );
  camera.moved = false;
}

let windowSize = "";

// Lays out for the window, whenever that has a new size.
function start() {
  if (!root.offsetWidth) return; // a notebook may hold the page out of sight, where nothing has a size
  const size = `${root.offsetWidth} ${root.offsetHeight}`;
  if (size === windowSize) return camera.moved || settle(); // only the details have come or gone
  windowSize = size;
  scenes ? build() : openAtStart();
  show();
  go(stepAt(steps, scenes, spot), false);
  settle();
}

data.graphs.forEach(prepare);
find(".scale").append(
  "gradient ",
  ...[...scale.ticks, NaN].map((g) => cell(numeral(g), scale.colours(g))),
);
const spoilt = data.graphs.find((graph) => graph.origin);
if (spoilt)
  Object.assign(find(".alarm"), {
    hidden: false,
    textContent: `Go to ${spoilt.origin.text.split(" begins")[0]}`,
  });
start();
new ResizeObserver(start).observe(stage);
if (window.top === window) root.focus({ preventScroll: true });
