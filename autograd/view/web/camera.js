// Panning and zooming, by the mouse, the keys or two fingers.

const READABLE = 0.72; // below this zoom, stepping moves in on the step
// Until it is moved the camera shows all that it can. After Fit it is `held`, and steps leave it so.
let camera = { x: 0, y: 0, zoom: 1, moved: false, held: false };
const emSize = () => parseFloat(getComputedStyle(root).fontSize);

function aim(change) {
  camera = { ...camera, moved: true, held: false, ...change };
  world.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.zoom})`;
}

// The room for the graph, above the buttons.
const room = () => [
  Math.max(stage.clientWidth - 16, 50),
  Math.max(stage.clientHeight - 8 - 2.8 * emSize(), 50),
];
const zoomToFit = ({ width, height }) => Math.min(room()[0] / width, room()[1] / height, 1.3);

function fit(size, held) {
  const [zoom, [width, height]] = [zoomToFit(size), room()];
  aim({
    x: 8 + (width - size.width * zoom) / 2,
    y: 8 + (height - size.height * zoom) / 2,
    zoom,
    moved: false,
    held,
  });
}

function zoomBy(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const zoom = Math.max(0.02, Math.min(camera.zoom * factor, 6));
  const ratio = zoom / camera.zoom;
  aim({ x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio, zoom });
}

function bounds(elements) {
  const origin = stage.getBoundingClientRect();
  const boxes = elements.map((item) => item.getBoundingClientRect());
  const extreme = (pick, side, from) => pick(...boxes.map((b) => b[side])) - origin[from];
  const [left, right] = [extreme(Math.min, "left", "left"), extreme(Math.max, "right", "left")];
  return {
    left,
    right,
    top: extreme(Math.min, "top", "top"),
    bottom: extreme(Math.max, "bottom", "top"),
  };
}

// Brings elements into view, large enough to read. If they cannot all be, it is the last that is.
function reveal(elements) {
  const [width, height] = room();
  if (camera.zoom < 0.85 * READABLE) zoomBy(READABLE / camera.zoom);
  let b = bounds(elements);
  if (b.right - b.left > width || b.bottom - b.top > height) b = bounds(elements.slice(-1));
  const shift = (low, high, size) =>
    low >= 0 && high <= size + 16 ? 0 : high - low > size ? 8 - low : (size + 16 - low - high) / 2;
  const [dx, dy] = [shift(b.left, b.right, width), shift(b.top, b.bottom, height)];
  // No further than the graph's own border, so that the stage stays full.
  const within = (x, whole, size) =>
    whole <= size ? 8 + (size - whole) / 2 : Math.min(Math.max(x, 8 + size - whole), 8);
  const [wide, tall] = [world.offsetWidth * camera.zoom, world.offsetHeight * camera.zoom];
  if (dx || dy)
    aim({ x: within(camera.x + dx, wide, width), y: within(camera.y + dy, tall, height) });
}

const fingers = new Map();
let dragged = false;

canvas.addEventListener("pointerdown", (event) => {
  if (!fingers.size) dragged = false;
  if (!event.target.closest("input")) fingers.set(event.pointerId, [event.clientX, event.clientY]);
});

canvas.addEventListener("pointermove", (event) => {
  const [old, now] = [fingers.get(event.pointerId), [event.clientX, event.clientY]];
  if (!old) return;
  const [dx, dy] = [now[0] - old[0], now[1] - old[1]];
  if (!dragged && Math.hypot(dx, dy) <= 4) return;
  if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  dragged = true;
  fingers.set(event.pointerId, now);
  const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
  aim({ x: camera.x + dx / fingers.size, y: camera.y + dy / fingers.size });
  if (other) {
    const [origin, apart] = [
      stage.getBoundingClientRect(),
      (p) => Math.hypot(p[0] - other[0], p[1] - other[1]) || 1,
    ];
    zoomBy(
      apart(now) / apart(old),
      (now[0] + other[0]) / 2 - origin.left,
      (now[1] + other[1]) / 2 - origin.top,
    );
  }
});

for (const ending of ["pointerup", "pointercancel"])
  addEventListener(ending, (event) => fingers.delete(event.pointerId));

canvas.addEventListener(
  "wheel",
  (event) => {
    // Until the explorer is clicked, the wheel belongs to the notebook around it.
    if (!event.ctrlKey && !(document.hasFocus() && root.matches(":focus-within"))) return;
    event.preventDefault();
    const origin = stage.getBoundingClientRect();
    zoomBy(Math.exp(-event.deltaY / 400), event.clientX - origin.left, event.clientY - origin.top);
  },
  { passive: false },
);
