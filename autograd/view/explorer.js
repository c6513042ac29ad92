// The explorer's page. Every number arrives as text from the engine; nothing is computed here.
(() => {
  const root = document.currentScript.parentElement;
  const find = (selector) => root.querySelector(selector);
  const views = JSON.parse(find("script[type='application/json']").textContent);
  const [stage, canvas, slider, search] = [".stage", ".canvas", ".slider", ".search"].map(find);

  const PLAY_INTERVAL = 1100; // milliseconds
  const READABLE = 0.7; // below this zoom, stepping moves in on the step
  let view, svg, size, cards, edges, timer;
  let at = 0;
  let matches = [];
  let camera = { x: 0, y: 0, zoom: 1, moved: false };

  function element(tag, text, className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  // Stepping

  function load(number) {
    view = views[number];
    canvas.innerHTML = view.svg;
    svg = canvas.firstElementChild;
    size = { width: svg.width.baseVal.value, height: svg.height.baseVal.value };
    cards = view.cards.map((_, c) => svg.querySelector(`[id="n${c}"]`));
    edges = view.edges.map((_, e) => svg.querySelector(`[id="e${e}"]`));
    for (const link of svg.querySelectorAll("a")) {
      link.dataset.row = link.getAttribute("xlink:title");
      link.removeAttribute("xlink:title");
    }
    slider.max = view.steps.length - 1;
    find(".note").textContent = view.note;
    choose(-1);
    fit();
    go(0);
    lookUp();
  }

  function go(number) {
    at = Math.max(0, Math.min(number, view.steps.length - 1));
    const step = view.steps[at];
    const past = view.steps.slice(0, at + 1);
    const mark = (items, name, chosen) => {
      const set = new Set(chosen);
      items.forEach((item, i) => item.classList.toggle(name, set.has(i)));
    };
    mark(cards, "valued", past.flatMap((s) => s.values));
    mark(cards, "graded", past.flatMap((s) => s.gradients));
    mark(edges, "carried", past.flatMap((s) => (s.phase === "backward" ? s.edges : [])));
    mark(cards, "active", step.cards);
    mark(edges, "active", step.edges);

    root.classList.toggle("backward", step.phase === "backward");
    slider.value = at;
    find(".count").textContent = `${at} / ${slider.max}`;
    find(".phase").textContent = step.phase;
    find(".title").textContent = step.title;
    find(".sum").textContent = step.sum ?? "";
    find(".boxes").replaceChildren(...step.boxes.map(box));
    if (step.cards.length) reveal(step.cards.map((c) => cards[c]));
  }

  function box(item) {
    if (typeof item === "string") return element("span", item, "sign");
    const made = element("div", "", "box");
    made.append(...["caption", "formula", "value"].map((part) => element("div", item[part], part)));
    return made;
  }

  function play(on) {
    clearInterval(timer);
    timer = null;
    find("[data-do=play]").textContent = on ? "Pause" : "Play";
    if (!on) return;
    if (at === view.steps.length - 1) go(0);
    timer = setInterval(() => {
      go(at + 1);
      if (at === view.steps.length - 1) play(false);
    }, PLAY_INTERVAL);
  }

  function stepTo(number) {
    play(false);
    go(number);
  }

  // Panning and zooming

  function aim(change) {
    camera = { ...camera, moved: true, ...change };
    svg.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.zoom})`;
  }

  function fit() {
    const [width, height] = [stage.clientWidth, stage.clientHeight - 30]; // above the buttons
    const zoom = Math.max(Math.min(width / size.width, height / size.height, 1.3), 0.001);
    const [x, y] = [(width - size.width * zoom) / 2, (height - size.height * zoom) / 2];
    aim({ x, y, zoom, moved: false });
  }

  function zoomBy(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
    const zoom = Math.max(0.02, Math.min(camera.zoom * factor, 6));
    const ratio = zoom / camera.zoom;
    aim({ x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio, zoom });
  }

  function bounds(items) {
    const origin = stage.getBoundingClientRect();
    const boxes = items.map((item) => item.getBoundingClientRect());
    const extreme = (pick, side, from) => pick(...boxes.map((b) => b[side])) - origin[from];
    return {
      left: extreme(Math.min, "left", "left"),
      right: extreme(Math.max, "right", "left"),
      top: extreme(Math.min, "top", "top"),
      bottom: extreme(Math.max, "bottom", "top"),
    };
  }

  // Brings cards into view, at `zoom` or more if they fit.
  function reveal(items, zoom = READABLE) {
    const [width, height] = [stage.clientWidth, stage.clientHeight];
    let b = bounds(items);
    const room = 0.9 * Math.min(width / (b.right - b.left), height / (b.bottom - b.top));
    const factor = Math.min(Math.max(zoom / camera.zoom, 1), room);
    if (factor > 1.15 || room < 0.9) zoomBy(factor);
    b = bounds(items);
    if (b.left < 0 || b.top < 0 || b.right > width || b.bottom > height) {
      const [dx, dy] = [(width - b.left - b.right) / 2, (height - b.top - b.bottom) / 2];
      aim({ x: camera.x + dx, y: camera.y + dy });
    }
  }

  canvas.addEventListener("pointerdown", (down) => {
    const start = camera;
    const clicked = cards.indexOf(down.target.closest(".node"));
    let dragged = false;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      dragged ||= Math.hypot(dx, dy) > 4;
      if (dragged) aim({ x: start.x + dx, y: start.y + dy });
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      if (!dragged) choose(clicked);
    };
  });

  canvas.addEventListener("wheel", (event) => {
    // Until the explorer is clicked, the wheel belongs to the notebook around it.
    if (!event.ctrlKey && !(document.hasFocus() && root.matches(":focus-within"))) return;
    event.preventDefault();
    const origin = stage.getBoundingClientRect();
    zoomBy(Math.exp(-event.deltaY / 400), event.clientX - origin.left, event.clientY - origin.top);
  }, { passive: false });

  // Details and search

  function choose(c, zoom = 0) {
    cards.forEach((card, i) => card.classList.toggle("chosen", i === c));
    const details = find(".details");
    details.hidden = c < 0;
    if (c < 0) return;
    const list = element("dl", "");
    for (const [name, text] of Object.entries(view.cards[c].rows)) {
      list.append(element("dt", name), element("dd", text));
    }
    details.replaceChildren(element("b", view.cards[c].title), list);
    if (!camera.moved) fit(); // the details have taken some of the room
    reveal([cards[c]], zoom);
  }

  function lookUp() {
    const wanted = search.value.trim().toLowerCase();
    const exact = (c) => view.cards[c].title.toLowerCase() === wanted;
    matches = [...cards.keys()].filter((c) => wanted && view.cards[c].words.includes(wanted));
    matches.sort((a, b) => exact(b) - exact(a));
    cards.forEach((card, c) => card.classList.toggle("match", matches.includes(c)));
    find(".found").textContent = wanted ? `${matches.length} found` : "";
  }

  function nextMatch() {
    if (!matches.length) return;
    choose(matches[0], READABLE);
    matches.push(matches.shift());
  }

  // Controls

  const actions = {
    first: () => stepTo(0),
    back: () => stepTo(at - 1),
    play: () => play(!timer),
    next: () => stepTo(at + 1),
    last: () => stepTo(Infinity),
    zoomIn: () => zoomBy(1.25),
    zoomOut: () => zoomBy(0.8),
    fit,
    close: () => choose(-1),
  };
  const keys = {
    Home: "first", ArrowLeft: "back", " ": "play", ArrowRight: "next", End: "last",
    "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", Escape: "close",
  };

  for (const button of root.querySelectorAll("[data-do]")) {
    button.addEventListener("click", actions[button.dataset.do]);
  }
  root.addEventListener("keydown", (event) => {
    if (event.target === search) {
      if (event.key === "Enter") nextMatch();
    } else if (Object.hasOwn(keys, event.key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
      event.preventDefault();
      actions[keys[event.key]]();
    }
  });
  slider.addEventListener("input", () => stepTo(Number(slider.value)));
  search.addEventListener("input", lookUp);

  const groups = find(".groups");
  groups.hidden = views.length < 2;
  groups.append(...views.map((v, n) => new Option(v.name, n)));
  groups.addEventListener("change", () => {
    play(false);
    load(Number(groups.value));
  });

  load(0);
  new ResizeObserver(() => camera.moved || fit()).observe(stage);
  if (window.top === window) root.focus({ preventScroll: true });
})();
