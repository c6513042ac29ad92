// Which cards and edges show a graph, given the groups that are open and the instances chosen.
// An item is a vertex (a number) or a group. A block is a list of items that repeat each other.

const SEPARATE = 3; // up to this many edges between two cards are drawn one by one

function prepare(graph) {
  const blocks = new Map();
  const enter = (item, id, home) => {
    if (!blocks.has(id)) {
      blocks.set(id, { items: [], chosen: null });
      home.blocks.push(blocks.get(id));
    }
    blocks.get(id).items.push(item);
  };
  for (const group of graph.groups) {
    Object.assign(group, { home: graph.groups[group.parent], blocks: [], members: [] });
    Object.assign(group, { wanted: group.open, open: !group.home });
    if (group.home) enter(group, group.block, group.home);
  }
  graph.users = graph.inputs.map(() => []);
  graph.inputs.forEach((row, i) => {
    const home = graph.groups[graph.homes[i]];
    enter(i, graph.blocks[i], home);
    for (let group = home; group; group = group.home) group.members.push(i);
    for (const j of row) if (j >= 0 && graph.users[j].at(-1) !== i) graph.users[j].push(i);
  });
  graph.blockOf = (item) => blocks.get(isNumber(item) ? graph.blocks[item] : item.block);
  graph.homeOf = (item) => (isNumber(item) ? graph.groups[graph.homes[item]] : item.home);
  graph.form = (i) => graph.forms[graph.kinds[i]];
  graph.last = graph.inputs.length - 1;
  graph.spoilt = new Set(graph.spoilt);
}

// Opens whatever hides an item, and the item too if it is a group.
function expose(graph, item) {
  for (; graph.homeOf(item); item = graph.homeOf(item)) {
    graph.blockOf(item).chosen = item;
    if (!isNumber(item)) item.open = true;
  }
}

// Turns a rolled block to another instance, with the same parts open as in this one.
function turn(block, item) {
  const copy = (from, to) => {
    to.open = from.open;
    from.blocks.forEach((old, b) => {
      const now = to.blocks[b];
      if (
        now?.items.length !== old.items.length ||
        isNumber(now.items[0]) !== isNumber(old.items[0])
      )
        return;
      const k = old.items.length === 1 ? 0 : old.items.indexOf(old.chosen);
      now.chosen = now.items[k] ?? null;
      if (k >= 0 && !isNumber(now.chosen)) copy(old.items[k], now.chosen);
    });
  };
  if (!isNumber(item)) copy(block.chosen, item);
  block.chosen = item;
}

// What reaches operand `position` of vertex `i` in the backward pass; null if nothing does.
function contribution(graph, i, position) {
  if (graph.parts[i]) return graph.parts[i][position];
  const local = graph.locals[i][position] ?? null;
  return local === null ? null : graph.gradients[i] * local;
}

// Each card after its sources. Where rolled cards make a loop, the order of its first round.
function forwardOrder(cards, last) {
  const [order, seen, pending] = [new Set(), new Set(), [[last, false]]];
  while (pending.length) {
    const [card, finished] = pending.pop();
    if (finished) order.add(card);
    else if (!seen.has(card)) {
      seen.add(card);
      const sources = card.into
        .map((edge) => edge.source)
        .sort((a, b) => b.members[0] - a.members[0]);
      pending.push([card, true], ...sources.map((source) => [source, false]));
    } else if (!order.has(card)) {
      const first = ({ graph, members }) => members.find((i) => graph.form(i).op) ?? -1;
      return cards.toSorted((a, b) => first(a) - first(b));
    }
  }
  return [...order];
}

function sceneOf(graph) {
  const cardOf = Array(graph.inputs.length);
  let cards = [];

  function card(frame, block, items) {
    const members = items.flatMap((item) => (isNumber(item) ? item : item.members));
    const shown = items.flatMap((item) => (isNumber(item) ? item : item.outputs));
    const made = { graph, frame, block, items, members, shown, into: [], from: [] };
    made.vertex = items.length === 1 && isNumber(items[0]) ? items[0] : null;
    for (const i of members) cardOf[i] = made;
    if (items.length) {
      cards.push(made);
      frame.inside.push(made);
    }
  }

  function open(around, block, item) {
    const frame = { graph, frame: around, block, item, inside: [] };
    around?.inside.push(frame);
    if (isNumber(item)) card(frame, block, [item]);
    for (const inner of item.blocks ?? []) {
      const { items, chosen } = inner;
      if (items.length === 1 ? !items[0].open : chosen === null) {
        card(frame, inner, items);
        continue;
      }
      const k = Math.max(items.indexOf(chosen), 0);
      const [before, after] = [items.slice(0, k), items.slice(k + 1)];
      open(frame, inner, items[k]);
      for (const rest of items[0].chained ? [before, after] : [before.concat(after)])
        card(frame, inner, rest);
    }
    return frame;
  }

  const top = open(null, null, graph.groups[0]);
  const edges = [];
  for (const target of cards) {
    const bundles = new Map();
    for (const i of target.members) {
      graph.inputs[i].forEach((j, position) => {
        if (j < 0 || cardOf[j] === target) return;
        if (!bundles.has(cardOf[j])) bundles.set(cardOf[j], []);
        bundles.get(cardOf[j]).push([i, position]);
      });
    }
    for (const [source, all] of bundles) {
      const apart = target.vertex !== null && all.length <= SEPARATE;
      for (const links of apart ? all.map((link) => [link]) : [all]) {
        const edge = {
          source,
          target,
          links: links.filter(([i, p]) => contribution(graph, i, p) !== null),
        };
        for (const list of [edges, target.into, source.from]) list.push(edge);
      }
    }
  }

  cards = forwardOrder(cards, cardOf[graph.last]);
  cards.forEach((made, k) => (made.order = k));
  return { graph, top, cards, edges, cardOf };
}

// One name for many: w[0][*] for w[0][0], w[0][1], ...
function family(names) {
  const pieces = names.map((name) => name.split(/(\d+)/));
  const [first] = pieces;
  if (
    pieces.every(
      (p) => p.length === first.length && p.every((part, k) => k % 2 || part === first[k]),
    )
  ) {
    return first.map((part, k) => (pieces.every((p) => p[k] === part) ? part : "*")).join("");
  }
  const distinct = [...new Set(names)];
  return distinct.slice(0, 2).join(", ") + (distinct.length > 2 ? ", …" : "");
}

function titleOf({ graph, items, vertex }) {
  if (vertex !== null) return graph.names[vertex] || brief(graph.values[vertex]);
  const times = items.length > 1 ? ` × ${counted(items.length)}` : "";
  if (!isNumber(items[0])) return family(items.map((group) => group.name)) + times;
  const named = items.filter((i) => graph.given[i]);
  // A loop's variable is left holding one of many. It is no name for them all.
  if (2 * named.length > items.length)
    return family(named.map((i) => graph.names[i].replace(/#\d+$/, ""))) + times;
  const ops = new Set(items.map((i) => graph.form(i).op ?? graph.form(i).role));
  return ops.size === 1 ? [...ops][0] + times : `${counted(items.length)} ops`;
}
