// Places cards in ranks, so that edges run one way. An open group is laid out by itself, and is
// then one large box in the frame around it. Graphviz, which draws the pictures, cannot run here.
// `u` runs along the edges and `v` across them; `along` and `across` are sizes.

const SWEEPS = 8;

// The positions nearest to those wanted at which the nodes of a rank keep their order and their room.
function pack(rank, em) {
  const pools = [];
  let offset = 0;
  rank.forEach((node, k) => {
    const last = rank[k - 1];
    if (last)
      offset += (last.across + node.across) / 2 + (last.across && node.across ? 1.1 : 0.7) * em;
    node.offset = offset;
    const weight = node.across ? 1 : 2; // which keeps long edges straight
    let pool = { sum: weight * (node.wanted - offset), weight, nodes: [node] };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const old = pools.pop();
      pool = {
        sum: old.sum + pool.sum,
        weight: old.weight + pool.weight,
        nodes: old.nodes.concat(pool.nodes),
      };
    }
    pools.push(pool);
  });
  for (const pool of pools)
    for (const node of pool.nodes) node.v = pool.sum / pool.weight + node.offset;
}

// An edge is cut into hops, one in each frame that it passes. They meet at ports, on the borders.
function cutIntoHops(edge) {
  const around = (box) => (box ? [...around(box.frame), box] : []);
  const [from, to] = [around(edge.source), around(edge.target)];
  const level = from.findIndex((box, k) => box !== to[k]);
  edge.hops = [];
  if (from[level].order > to[level].order) return; // it closes a loop
  const hop = (frame, ends) => {
    frame.hops.push(ends);
    return ends;
  };
  const through = (boxes, side) => {
    let [port, hops] = [null, []];
    for (let k = boxes.length - 1; k > level; k--) {
      const next = { along: 0, across: 0, side };
      const ends =
        side > 0 ? { a: boxes[k], aPort: port, b: next } : { a: next, b: boxes[k], bPort: port };
      hops.push(hop(boxes[k - 1], ends));
      port = next;
    }
    return [port, hops];
  };
  const [[aPort, leaving], [bPort, entering]] = [through(from, 1), through(to, -1)];
  const middle = hop(from[level - 1], { a: from[level], aPort, b: to[level], bPort });
  edge.hops = [...leaving, middle, ...entering.reverse()];
}

function ranksOf(frame) {
  const ports = frame.hops.flatMap((hop) => [hop.a, hop.b]).filter((node) => node.side);
  const boxes = frame.inside.toSorted((a, b) => a.order - b.order);
  for (const node of [...ports, ...boxes])
    Object.assign(node, { rank: node.side ? 0 : 1, before: [], after: [] });
  const onward = Map.groupBy(frame.hops, (hop) => hop.a);
  const next = (box) => (onward.get(box) ?? []).map((hop) => hop.b);
  for (const box of boxes) for (const b of next(box)) b.rank = Math.max(b.rank, box.rank + 1);
  const end = Math.max(...boxes.map((box) => box.rank)) + 1;
  for (const port of ports) port.rank = port.side > 0 ? end : 0;
  const fed = new Set(frame.hops.map((hop) => hop.b));
  for (const box of boxes) {
    // a leaf waits beside its first user
    if (!fed.has(box) && next(box).length) box.rank = Math.min(...next(box).map((b) => b.rank)) - 1;
  }
  const ranks = Array.from({ length: end + 1 }, () => []);
  for (const node of [...boxes, ...ports]) ranks[node.rank].push(node);
  for (const hop of frame.hops) {
    hop.nodes = [hop.a];
    for (let rank = hop.a.rank + 1; rank < hop.b.rank; rank++) {
      hop.nodes.push({ along: 0, across: 0, rank, before: [], after: [] });
      ranks[rank].push(hop.nodes.at(-1));
    }
    hop.nodes.push(hop.b);
    const shift = (box, port) => (port ? port.v - box.across / 2 : 0);
    hop.nodes.slice(1).forEach((b, k) => {
      const a = hop.nodes[k];
      const step = (k ? 0 : shift(a, hop.aPort)) - (b === hop.b ? shift(b, hop.bPort) : 0);
      b.before.push([a, step]);
      a.after.push([b, -step]);
    });
  }
  return ranks;
}

function layFrame(frame, style) {
  const { em, gap, limit, sideways } = style;
  for (const box of frame.inside) {
    if (box.inside) layFrame(box, style);
    else [box.along, box.across] = sideways ? [box.width, box.height] : [box.height, box.width];
  }
  const ranks = ranksOf(frame);
  for (const rank of ranks) {
    for (const node of rank) node.wanted = 0;
    pack(rank, em);
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    // each node moves towards its neighbours
    for (const rank of sweep % 2 ? ranks.toReversed() : ranks) {
      for (const node of rank) {
        const near =
          sweep >= SWEEPS - 2
            ? [...node.before, ...node.after]
            : sweep % 2
              ? node.after
              : node.before;
        node.wanted = near.length
          ? total(near.map(([other, step]) => other.v + step)) / near.length
          : node.v;
      }
      pack(
        rank.sort((a, b) => a.wanted - b.wanted),
        em,
      );
    }
  }

  // Ranks that would pass the limit go on in a new row, as the words of a paragraph do.
  const rows = [{ ranks: [], length: 0 }];
  for (const [k, rank] of ranks.entries()) {
    rank.depth = Math.max(0, ...rank.map((node) => node.along));
    const inner = k > 1 && k < ranks.length - 1;
    if (inner && rows.at(-1).length + gap + rank.depth > limit) rows.push({ ranks: [], length: 0 });
    const row = rows.at(-1);
    rank.start = row.length + (inner && row.ranks.length ? gap : 0);
    row.length = rank.start + rank.depth;
    row.ranks.push(rank);
  }
  const lane = 0.45 * em;
  for (const row of rows)
    row.turns = row === rows.at(-1) ? 0 : total(row.ranks.at(-1).map((node) => node.after.length));
  const border = frame.head ? 0.7 * em : 0;
  const margin =
    border +
    (rows.length > 1
      ? em + lane * Math.max(...rows.map((row) => row.turns))
      : frame.frame
        ? 0.5 * em
        : 0);
  const [headU, headV] = frame.head
    ? sideways
      ? [0, frame.headHeight]
      : [frame.headHeight, 0]
    : [0, 0];
  const length = Math.max(...rows.map((row) => row.length));
  let v = headV || border;
  for (const row of rows) {
    const nodes = row.ranks.flat();
    const low = Math.min(...nodes.map((node) => node.v - node.across / 2));
    const high = Math.max(...nodes.map((node) => node.v + node.across / 2));
    for (const rank of row.ranks) {
      for (const node of rank) {
        const start = headU + margin + rank.start;
        Object.assign(node, { row, v: node.v - low + v, span: [start, start + rank.depth] });
        node.u = start + rank.depth / 2;
      }
    }
    row.end = v += high - low;
    if (row.turns) v += 1.6 * em + lane * row.turns;
    Object.assign(row, {
      lane,
      used: 0,
      right: headU + margin + row.length + 0.7 * em,
      left: headU + margin - em,
    });
  }
  frame.along = Math.max(headU + 2 * margin + length, sideways ? (frame.headWidth ?? 0) : 0);
  frame.across = Math.max(v + border, sideways ? 0 : (frame.headWidth ?? 0));
  for (const port of ranks[0]) port.span = [0, headU];
  for (const port of ranks.at(-1)) port.span = [frame.along, frame.along];
}

// Gives each box its corner, and each hop its points.
function place(frame, u, v) {
  frame.corner = [u, v];
  for (const box of frame.inside) {
    box.corner = [u + box.u - box.along / 2, v + box.v - box.across / 2];
    if (box.inside) place(box, ...box.corner);
  }
  for (const hop of frame.hops) {
    const level = (node) => {
      const port = node === hop.a ? hop.aPort : node === hop.b ? hop.bPort : null;
      return port ? node.v - node.across / 2 + port.v : node.v;
    };
    const points = hop.nodes.flatMap((node, k) => {
      const [start, end] = node.span;
      const first = node === hop.a && !node.side ? node.u + node.along / 2 : start;
      const last = node === hop.b && !node.side ? node.u - node.along / 2 : end;
      const own = [
        [first, level(node)],
        [last, level(node)],
      ];
      const { row } = hop.nodes[k - 1] ?? node;
      if (row === node.row) return own;
      const out = row.lane * row.used++;
      const [right, left, between] = [
        row.right + out,
        row.left - out,
        row.end + 2 * row.lane + out,
      ];
      return [
        [right, level(hop.nodes[k - 1])],
        [right, between],
        [left, between],
        [left, level(node)],
        ...own,
      ];
    });
    hop.points = points.map((point) => [u + point[0], v + point[1]]);
  }
}

// Lays out the scenes side by side, and returns the width and the height of it all.
function layOut(scenes, style) {
  const reset = (frame) => {
    frame.hops = [];
    frame.order = Math.max(...frame.inside.map((box) => (box.inside ? reset(box) : box.order)));
    return frame.order;
  };
  let [along, across] = [0, -1.5 * style.em];
  for (const { top, edges } of scenes) {
    reset(top);
    edges.forEach(cutIntoHops);
    layFrame(top, style);
    place(top, 0, across + 1.5 * style.em);
    [along, across] = [Math.max(along, top.along), across + 1.5 * style.em + top.across];
  }
  if (scenes.some((scene) => scene.edges.some((edge) => !edge.hops.length)))
    across += 2.5 * style.em;
  const [width, height] = style.sideways ? [along, across] : [across, along];
  return { ...style, along, width, height };
}
