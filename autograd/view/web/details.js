// One node in full, and the search for one.

const MOST_LINKS = 40;

// The index of row `row` of an array that is read as a matrix, without its last axis.
function rowIndex(shape, row) {
  const index = [];
  for (const size of shape.slice(0, -1).reverse()) {
    index.unshift(row % size);
    row = Math.floor(row / size);
  }
  return index;
}

// A cell of a large array's map covers several entries, and shows the one of the largest size.
function heatMap({ shape, map }) {
  const cells = new Float32Array(Uint8Array.from(atob(map.cells), (c) => c.charCodeAt(0)).buffer);
  const [
    {
      columns,
      cell: [tall, wide],
    },
    width,
  ] = [map, shape.at(-1)];
  const [rows, height] = [cells.length / columns, shape.slice(0, -1).reduce((a, b) => a * b, 1)];
  const readout = element("div", "readout", "Point at a cell to read it.");
  const grid = element("div", "map", element("span"));
  grid.style.gridTemplateColumns = `max-content repeat(${columns}, minmax(0, 2.4em))`;
  const every = (count, labels) => Math.ceil(count / labels);
  for (let c = 0; c < columns; c++)
    grid.append(element("span", "", c % every(columns, 8) ? "" : c * wide));
  for (let r = 0; r < rows; r++) {
    grid.append(
      element("span", "", r % every(rows, 8) ? "" : `${rowIndex(shape, r * tall).join(",")} `),
    );
    for (let c = 0; c < columns; c++) {
      const x = cells[r * columns + c];
      const at = (row, column) => `[${[...rowIndex(shape, row), column].join(", ")}]`;
      const [from, to] = [
        at(r * tall, c * wide),
        at(Math.min((r + 1) * tall, height) - 1, Math.min((c + 1) * wide, width) - 1),
      ];
      const text = `${from === to ? from : `largest in size of ${from} to ${to}`}: ${numeral(x * map.scale)}`;
      const made = Object.assign(element("i"), {
        title: text,
        onpointerenter: () => (readout.textContent = text),
      });
      made.style.background = x === -Infinity ? "none" : tint(x, Math.abs(x) ** 0.7).background;
      grid.append(made);
    }
  }
  return [grid, readout];
}

function inFull(x) {
  if (isNumber(x)) return [String(x)];
  if (x.entries) return [brief(x, 7).replaceAll("], ", "],\n ")];
  const ends = element("div", "ends", ...x.range.map((end) => element("span", "", numeral(end))));
  return [
    brief(x),
    ...(x.histogram?.length ? [bars(x.histogram), ends] : []),
    ...(x.map ? heatMap(x) : []),
  ];
}

function pathOf(graph, item) {
  for (; item !== undefined; item = graph.homeOf(item)) if (item.path) return item.path;
  return "";
}

function detailsOf(graph, i, visit) {
  const { op, forward, role } = graph.form(i);
  const link = (j) =>
    button(graph.names[j] || "a constant", "Go to this node", () => visit(graph, j));
  const some = (rows) => [...rows.slice(0, MOST_LINKS).flat(), rows.length > MOST_LINKS ? "…" : ""];
  const operands = graph.inputs[i].flatMap((j, position) => {
    if (j < 0 || position > MOST_LINKS) return [];
    const local = graph.locals[i] ? localBox(graph, i, position) : null;
    return [
      element(
        "div",
        "",
        link(j),
        local ? `:  ${[local.formula, local.value].filter(Boolean).join(" = ")}` : "",
      ),
    ];
  });
  const rows = {
    "what went wrong": graph.origin?.vertex === i && [
      `${originText(graph)}: ${graph.origin.why.replaceAll("`", "")}`,
    ],
    [op ? "made by" : "kind"]: [
      op ? [filled(graph, i, forward), ...notesOf(graph, i)].join("\n") : role,
    ],
    in: op && pathOf(graph, i) && [pathOf(graph, i)],
    "also called": graph.aliases[i] && [graph.aliases[i].join(", ")],
    value: inFull(graph.values[i]),
    gradient: graph.gradients[i] !== null && inFull(graph.gradients[i]),
    note: graph.remarks[i] && [graph.remarks[i]],
    "operands, with local derivatives": operands.length && some(operands),
    "used by":
      graph.users[i].length &&
      some(graph.users[i].slice(0, MOST_LINKS + 1).map((j) => [link(j), " "])),
  };
  const filledRows = Object.entries(rows).filter(([, content]) => content);
  return element(
    "dl",
    "",
    ...filledRows.flatMap(([name, content]) => [
      element("dt", "", name),
      element("dd", "", ...content),
    ]),
  );
}

// model.layers[1].w[5] and layers.1.w.5 are spelt alike: as a path with dots.
const spelt = (text) =>
  text
    .toLowerCase()
    .replace(/[[\]'".]+/g, ".")
    .replace(/^\.|\.$/g, "");

// The items that a text may mean, the likeliest first.
function matchesFor(text) {
  const wanted = spelt(text.trim()).replace(/\.(grad|data)$/, "");
  if (!wanted) return [];
  const score = (word) => {
    if (word === wanted) return 1000;
    if (wanted.endsWith(`.${word}`))
      return word.includes(".") || wanted.split(".").length === 2 ? 100 + word.length : 0;
    return word.endsWith(`.${wanted}`) ? 50 : word.includes(wanted) ? 1 : 0;
  };
  const found = [];
  for (const graph of data.graphs) {
    graph.words ??= [
      ...graph.names.map((name, i) => {
        const { op } = graph.form(i);
        const names = [name, ...(graph.aliases[i] ?? [])];
        const path = op && graph.given[i] && pathOf(graph, i);
        return [
          i,
          [...names, ...(path ? names.map((own) => `${path}.${own}`) : []), op ? ` ${op}` : ""].map(
            spelt,
          ),
        ];
      }),
      ...graph.groups.slice(1).map((group) => [group, [group.path, ` ${group.name}`].map(spelt)]),
    ];
    for (const [item, words] of graph.words) {
      const best = Math.max(...words.map((word) => (word ? score(word) : 0)));
      if (best) found.push({ graph, item, best: best + (graph.names[item] === text.trim()) });
    }
  }
  found.sort((a, b) => b.best - a.best);
  // A whole name means that node alone, and not w.50 to w.59 beside w.5.
  return found.filter((match) => match.best >= Math.min(found[0].best, 50));
}
