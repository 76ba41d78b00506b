// The graph: drawing it, zooming and panning.

const [WIDTH, HEIGHT, PITCH, MARGIN] = [174, 36, 56, 14];
const [ROOMY_LETTERS, MOST_LETTERS] = [26, 38]; // a name between the two is squeezed
const ZOOM_STEP = 1.4;
const canvas = { width: 0, height: 0, zoom: 1 };
const pane = $("#drawing .scroll");

function edge(from, to, top) {
  let [x, y] = [from.x, top(from.row) + HEIGHT];
  let path = `M${x} ${y}`;
  for (let row = from.row + 1; row <= to.row; row++) {
    const next = row < to.row ? from.wire[row - from.row - 1] : to.x;
    const middle = (y + top(row)) / 2;
    path += `C${x} ${middle} ${next} ${middle} ${next} ${top(row)}${row < to.row ? `v${HEIGHT}` : ""}`;
    [x, y] = [next, top(row) + HEIGHT];
  }
  return svg("path", { d: path, "data-ends": `${from.node} ${to.node}` });
}

function label(name) {
  const shown = name.length > MOST_LETTERS ? `${name.slice(0, MOST_LETTERS - 13)}…${name.slice(-12)}` : name;
  const squeezed = shown.length > ROOMY_LETTERS ? { textLength: WIDTH - 14, lengthAdjust: "spacingAndGlyphs" } : {};
  return svg("text", { y: 15, ...squeezed }, shown);
}

function box({ node: i, port, x, row }, top) {
  const name = (port ?? nodes[i]).name;
  const element = svg(
    "g",
    { class: port ? "port" : "node", transform: `translate(${x} ${top(row)})` },
    svg("title", {}, name),
    svg("rect", { x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: port ? HEIGHT / 2 : 6 }),
    label(name),
    svg("text", { y: 29, class: "small" }, port && `${port.dtype} · ${shape(port)}`),
  );
  return port ? element : view(i, element);
}

function drawGraph() {
  const [edges, boxes] = [svg("g", {}), svg("g", {})];
  let [left, right, y] = [-WIDTH / 2, WIDTH / 2, MARGIN];
  for (const drawing of model.drawings) {
    if (drawing.subgraph) boxes.append(svg("text", { y: (y += PITCH / 2) - 10 }, `Subgraph ${drawing.subgraph}`));
    const start = y;
    const top = (row) => start + row * PITCH;
    for (const each of drawing.boxes) {
      for (const parent of each.parents) edges.append(edge(drawing.boxes[parent], each, top));
      boxes.append(box(each, top));
      for (const x of [each.x - WIDTH / 2, each.x + WIDTH / 2, ...each.wire]) {
        [left, right] = [Math.min(left, x), Math.max(right, x)];
      }
      y = Math.max(y, top(each.row + 1));
    }
  }
  Object.assign(canvas, { width: right - left + 2 * MARGIN, height: y });
  fill($("#graph"), { viewBox: `${left - MARGIN} 0 ${canvas.width} ${canvas.height}` }, [edges, boxes]);
  zoomTo(readableZoom());
}

function colourGraph() {
  for (const element of document.querySelectorAll("#graph .node")) {
    const node = nodes[element.dataset.node];
    element.style.setProperty("--heat", heat(element.dataset.node));
    element.lastChild.replaceChildren(...joined([shape(node.outputs[0]), figure(node)], " · "));
  }
}

const readableZoom = () => Math.max(0.75, Math.min(1, pane.clientWidth / canvas.width));
const fittingZoom = () => Math.min(1, (pane.clientWidth - 1) / canvas.width, (pane.clientHeight - 1) / canvas.height);

function middle() {
  const { left, top } = pane.getBoundingClientRect();
  return { clientX: left + pane.clientWidth / 2, clientY: top + pane.clientHeight / 2 };
}

/** What is at a point of the window stays there. */
function zoomTo(zoom, { clientX, clientY } = middle()) {
  const before = $("#graph").getBoundingClientRect();
  const [x, y] = [(clientX - before.left) / canvas.zoom, (clientY - before.top) / canvas.zoom];
  canvas.zoom = Math.max(Math.min(0.2, fittingZoom()), Math.min(3, zoom));
  fill($("#graph"), { width: canvas.width * canvas.zoom, height: canvas.height * canvas.zoom }, []);
  const after = $("#graph").getBoundingClientRect();
  pane.scrollBy(after.left + x * canvas.zoom - clientX, after.top + y * canvas.zoom - clientY);
  $("#fit").setAttribute("aria-pressed", false);
}

function centreGraph() {
  const picked = $("#graph .node.picked")?.getBoundingClientRect();
  const { clientX, clientY } = middle();
  if (picked) pane.scrollBy(picked.left + picked.width / 2 - clientX, picked.top + picked.height / 2 - clientY);
}

/** The whole graph, and at a second press the chosen node again. */
function toggleFit() {
  const fitting = $("#fit").getAttribute("aria-pressed") !== "true";
  zoomTo(fitting ? fittingZoom() : readableZoom());
  $("#fit").setAttribute("aria-pressed", fitting);
  centreGraph();
}

/** Once the mouse has moved, the pane captures it, so that letting go is no click on a node. */
function startPanning(down) {
  const onScrollbar = down.target === pane && (down.offsetX >= pane.clientWidth || down.offsetY >= pane.clientHeight);
  if (down.pointerType !== "mouse" || down.button || onScrollbar) return;
  const [left, top] = [pane.scrollLeft, pane.scrollTop];
  pane.onpointermove = (move) => {
    const [dx, dy] = [move.clientX - down.clientX, move.clientY - down.clientY];
    if (!move.buttons) pane.onpointermove = null;
    else if (Math.hypot(dx, dy) > 4 || pane.hasPointerCapture(move.pointerId)) {
      pane.setPointerCapture(move.pointerId);
      pane.scrollTo(left - dx, top - dy);
    }
  };
}

pane.addEventListener("pointerdown", startPanning);
pane.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch on a touchpad comes as Ctrl with the wheel
  event.preventDefault();
  zoomTo(canvas.zoom * ZOOM_STEP ** (-event.deltaY / 100), event);
});
$("#smaller").addEventListener("click", () => zoomTo(canvas.zoom / ZOOM_STEP));
$("#larger").addEventListener("click", () => zoomTo(canvas.zoom * ZOOM_STEP));
$("#fit").addEventListener("click", toggleFit);
$("#wide").addEventListener("click", (event) => {
  event.target.setAttribute("aria-pressed", document.body.classList.toggle("wide"));
  centreGraph();
  centreRow();
});
