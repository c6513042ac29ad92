// Opening and closing: each change builds the scenes again, and lays them out for the window.

const SMALL_GRAPH = 30; // vertices; such a graph starts with every group open, if it can
const MOST_TRIES = 12; // of opening a group, to see how much the window can show
const EDGES_TRIED = 600_000; // in all those tries, so that a huge graph opens quickly
let scenes, steps, laid;

// The way of laying out that shows the cards largest. One row is worth some size.
function bestLayout(directions) {
  const em = emSize();
  const chips = scenes.some((scene) =>
    scene.cards.some((card) => isNumber(card.gradient) && card.into.length && card.from.length),
  );
  const tried = directions.flatMap((direction) => {
    const [sideways, reversed] = [
      direction === "LR" || direction === "RL",
      direction === "RL" || direction === "BT",
    ];
    const style = {
      em,
      direction,
      sideways,
      reversed,
      gap: (sideways ? (chips ? 4.2 : 2.4) : chips ? 2.6 : 1.8) * em,
      limit: Infinity,
    };
    const whole = layOut(scenes, style);
    const limits = zoomToFit(whole) < 0.85 ? [0.56, 0.38, 0.28, 0.2] : [];
    return [
      whole,
      ...limits.map((share) => layOut(scenes, { ...style, limit: share * whole.along })),
    ];
  });
  const natural = (way) => way.sideways && stage.clientWidth > 600;
  const worth = (way) =>
    Math.min(zoomToFit(way), 1) * (way.limit === Infinity ? 1 : natural(way) ? 0.85 : 0.6);
  const best = tried.reduce((a, b) => (worth(b) > 1.03 * worth(a) ? b : a));
  // What is too large to read anyway is easier to follow in one line.
  const plain = tried
    .filter((way) => way.limit === Infinity)
    .reduce((a, b) => (worth(b) > worth(a) ? b : a));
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

// Opens the groups that the options name and, with `whole`, all those of a small graph.
function openAsTold(whole) {
  for (const graph of data.graphs) {
    for (const group of graph.groups.slice(1)) {
      group.depth = (group.home.depth ?? 0) + 1;
      const small = whole && graph.inputs.length <= SMALL_GRAPH;
      const all = data.depth === null ? small : group.depth <= data.depth;
      const block = graph.blockOf(group);
      if (block.items[0] !== group) continue;
      if (group.wanted || (all && group.wanted === null && group.home.open)) expose(graph, group);
      else if (!whole) [block.chosen, group.open] = [null, false];
    }
  }
  build();
}

// Starts with those groups and then, largest first, with any that leave the graph readable.
function openAtStart() {
  openAsTold(true);
  // A composed function is there to be seen from inside, but a model's layers may as well be shut.
  const isModel = (graph) => graph.inputs.some((_, i) => graph.form(i).role === "parameter");
  const small = data.graphs.some((graph) => graph.inputs.length <= SMALL_GRAPH && isModel(graph));
  if (small && data.depth === null && zoomToFit(laid) < 0.9 * READABLE) openAsTold(false);
  const refused = new Set();
  const edges = total(data.graphs.map((graph) => total(graph.inputs.map((row) => row.length))));
  let cards = scenes.flatMap((scene) => scene.cards);
  let undone = false;
  for (
    let tries = Math.min(MOST_TRIES, EDGES_TRIED / edges);
    data.depth === null && tries >= 1;
    tries--
  ) {
    const closed = cards.filter(
      ({ block, items: [item] }) =>
        item.wanted === null && block.chosen === null && !refused.has(block),
    );
    // A layer's inside is one op and its weights, which says no more than its name.
    const worthIt = closed.filter(
      ({ items: [group] }) =>
        group.blocks.length > 3 || group.blocks.some((b) => !isNumber(b.items[0])),
    );
    const [card] = worthIt.sort((a, b) => b.members.length - a.members.length);
    if (!card) break;
    expose(card.graph, card.items[0]);
    build();
    undone =
      zoomToFit(laid) < 0.9 * READABLE && cards.length > 2 && card.items[0].blocks.length > 1;
    if (undone) {
      [card.block.chosen, card.items[0].open] = [null, false];
      refused.add(card.block);
    } else cards = scenes.flatMap((scene) => scene.cards);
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
  if (previous !== undefined) {
    // the step and the details move to the new instance
    const [from, to] = [previous, item].map((thing) => (isNumber(thing) ? [thing] : thing.members));
    const moved = (old) =>
      old?.graph === graph ? { ...old, vertex: to[from.indexOf(old.vertex)] ?? old.vertex } : old;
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
