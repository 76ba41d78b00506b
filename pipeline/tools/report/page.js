"use strict";

// Text from the model reaches the page only through `append`, which never parses it.

const $ = (selector) => document.querySelector(selector);
const model = JSON.parse($("#data").textContent);
const nodes = model.nodes;
const slowest = nodes.reduce((most, node) => Math.max(most, node.us), 0) || 1;
const pieces = new Response(
  new Blob([Uint8Array.from(atob($("#code").textContent), (c) => c.charCodeAt(0))])
    .stream()
    .pipeThrough(new DecompressionStream("gzip")),
).json();
const views = nodes.map(() => []); // the elements that show each node
const shownStages = new Set(["named", "tosa", "kernels", "asm"]);
let chosen = null;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($("#graph").namespaceURI, tag), attributes, children);

const formats = [0, 1, 2].map((n) => new Intl.NumberFormat("en", { minimumFractionDigits: n, maximumFractionDigits: n }));
const number = (value, digits = 0) => formats[digits].format(value);
const micros = (us) => number(us, us < 1 ? 2 : 1);
const percent = (share) => `${number(100 * share, 1)}%`;
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const shape = (tensor) => (tensor ? tensor.shape.map((size) => (size < 0 ? "?" : size)).join("×") || "scalar" : "");
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 13)}…${text.slice(-12)}` : text);
const heat = (node) => `${Math.round((100 * node.us) / slowest)}%`;
const gops = (node) => (node.macs && node.us ? (2 * node.macs) / node.us / 1000 : 0);

function view(i, element) {
  element.dataset.node = i;
  element.classList.toggle("refused", !nodes[i].supported);
  views[i].push(element);
  return element;
}

// The header

function drawHeader() {
  const refused = nodes.filter((node) => !node.supported).length;
  document.title = `${model.title} · tosajit`;
  $("#title").append(model.title);
  const outcome = refused
    ? [`${number(refused)} not supported, so nothing was timed`]
    : [plural(model.kernels, "kernel"), `${micros(model.us)} µs on ${model.cpu}`, plural(model.threads, "thread")];
  $("#summary").append([plural(nodes.length, "node"), ...outcome].join(" · "));
  $("#strip").setAttribute("viewBox", `0 0 ${nodes.length} 1`);
  for (const part of [$("#strip"), $("#legend")]) part.toggleAttribute("hidden", refused > 0);
  nodes.forEach((node, i) => {
    const slot = svg("rect", { class: "slot", x: i, width: 1, height: 1 }, svg("title", {}, node.name));
    const time = svg("rect", { class: "time", x: i + 0.1, y: 1 - node.us / slowest, width: 0.8, height: 1 });
    $("#strip").append(view(i, svg("g", {}, slot, time)));
  });
}

// The graph

const [WIDTH, HEIGHT, PITCH, MARGIN] = [174, 36, 56, 14];
const canvas = { width: 0, height: 0, zoom: 1 };

function edge(from, to, top) {
  let [x, y] = [from.x, top(from.row) + HEIGHT];
  let path = `M${x} ${y}`;
  for (let row = from.row + 1; row <= to.row; row++) {
    const next = row < to.row ? from.wire[row - from.row - 1] : to.x;
    const middle = (y + top(row)) / 2;
    path += `C${x} ${middle} ${next} ${middle} ${next} ${top(row)}${row < to.row ? `v${HEIGHT}` : ""}`;
    [x, y] = [next, top(row) + HEIGHT];
  }
  const element = svg("path", { d: path });
  for (const end of [from, to]) if ("node" in end) views[end.node].push(element);
  return element;
}

function box({ node: i, port, x, row }, top) {
  const node = nodes[i];
  const [name, tensor] = node ? [node.name, node.outputs[0]] : [port.name, port];
  const figures = [node ? "" : port.dtype, shape(tensor), node?.us ? `${micros(node.us)} µs` : ""];
  const element = svg(
    "g",
    { class: node ? "node" : "port", transform: `translate(${x} ${top(row)})` },
    svg("title", {}, name),
    svg("rect", { x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: node ? 6 : HEIGHT / 2 }),
    svg("text", { y: 15 }, clipped(name, 27)),
    svg("text", { y: 29, class: "small" }, figures.filter(Boolean).join(" · ")),
  );
  if (!node) return element;
  element.style.setProperty("--heat", heat(node));
  return view(i, element);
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
  zoom(Math.max(0.75, Math.min(1, ($("#drawing").clientWidth - 16) / canvas.width)));
}

function zoom(factor) {
  canvas.zoom = Math.max(0.05, Math.min(3, canvas.zoom * factor));
  fill($("#graph"), { width: canvas.width * canvas.zoom, height: canvas.height * canvas.zoom }, []);
  $("#graph .node.picked")?.scrollIntoView({ block: "center", inline: "center" });
}

// The table

const COLUMNS = [
  { title: "Node", kind: "figure", key: (node, i) => i, text: (node) => `${node.index}`, rising: true },
  { title: "Layer", key: (node) => node.name, rising: true },
  { title: "Output", key: (node) => node.outputs[0]?.shape.reduce((a, b) => a * b, 1) ?? 0, text: (node) => shape(node.outputs[0]) },
  { title: "µs", kind: "figure", key: (node) => node.us, text: (node) => (node.us ? micros(node.us) : node.kernels.length ? "fused" : "") },
  { title: "Time", kind: "figure share", key: (node) => node.us, text: (node) => (node.us ? percent(node.us / model.us) : "") },
  { title: "MACs", kind: "figure", key: (node) => node.macs, text: (node) => (node.macs ? number(node.macs) : "") },
  { title: "Gop/s", kind: "figure", key: gops, text: (node) => (gops(node) ? number(gops(node), 1) : "") },
];
const rows = nodes.map((node, i) => {
  const cells = COLUMNS.map((column) => html("td", { class: column.kind ?? "" }, (column.text ?? column.key)(node)));
  return view(i, html("tr", { style: `--heat: ${heat(node)}` }, cells));
});

function sortBy(column, heading) {
  const was = heading.getAttribute("aria-sort");
  const rising = was ? was === "descending" : Boolean(column.rising);
  $("th[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const keys = nodes.map(column.key);
  const collator = new Intl.Collator("en", { numeric: true });
  const order = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const sorted = [...nodes.keys()].sort((a, b) => (rising ? 1 : -1) * order(keys[a], keys[b]) || a - b);
  fill($("#nodes tbody"), {}, [sorted.map((i) => rows[i])]);
}

function drawTable() {
  for (const column of COLUMNS) {
    const heading = html("th", { class: column.kind ? "figure" : "" }, html("button", {}, column.title));
    heading.addEventListener("click", () => sortBy(column, heading));
    $("#nodes thead tr").append(heading);
  }
  sortBy(COLUMNS[0], $("#nodes th"));
}

function filter(query) {
  nodes.forEach((node, i) => {
    const names = [node.name, node.operator, ...[...node.inputs, ...node.outputs].map((tensor) => tensor.name)];
    rows[i].hidden = !names.some((name) => name.toLowerCase().includes(query.trim().toLowerCase()));
  });
}

// The chosen node

function showDetails(node) {
  const tensor = (t) =>
    html(
      "p",
      {},
      html("code", {}, `${t.dtype} ${shape(t)}`),
      ` ${[t.role, t.quantization].filter(Boolean).join(", ")}`,
      html("span", { class: "tensor", title: t.name }, t.name),
    );
  const kernel = (k) =>
    html(
      "p",
      {},
      html("code", {}, k.name),
      ` ${micros(k.us)} µs${k.gops ? `, ${number(k.gops, 1)} Gop/s, ${percent(k.share)} of the limit` : ""}`,
      k.layers.length > 1 && html("span", { class: "tensor" }, k.layers.join(" + ")),
    );
  const group = (title, items) => (items.length ? [html("h3", {}, title), ...items] : []);
  const options = Object.entries(node.options).map((pair) => pair.join(" = ")).join(", ");
  const custom = node.custom.length ? `, with tosa.custom ${node.custom.join(", ")}` : "";
  $("#name").replaceChildren(node.name, " ", html("span", { class: "faint" }, node.operator));
  $("#support").replaceChildren(node.supported ? `supported${custom}` : "not supported");
  $("#support").classList.toggle("refused", !node.supported);
  $("#details").replaceChildren(
    ...group("Why not", node.supported ? [] : [html("p", { class: "refused" }, node.reason)]),
    ...group("Kernels", node.kernels.map(kernel)),
    ...group("Inputs", node.inputs.map(tensor)),
    ...group("Outputs", node.outputs.map(tensor)),
    ...group("Options", options ? [html("p", {}, options)] : []),
  );
}

const TOKENS = new RegExp(
  [
    /(?<op>"(?:tfl|tosa|kernel)\.\w+"|\b(?:tosa|func|arith|vector|scf|memref|math|llvm)\.[\w.]+|(?<=^\t)[a-z][\w.]*|^define|(?<=^ {2}(?:%\S+ = )?)[a-z]+\b)/,
    /(?<string>"(?:[^"\\]|\\.)*")/,
    /(?<comment>^\t\..*|\s(?:;|\/\/|#) .*)/,
    /(?<value>[%@][\w.]+|\b[vqdxw]\d+\b)/,
    /(?<type>\b(?:tensor|memref|vector|array|index|ptr|float|void|u?[if]\d+)\b|![\w.]+|\b(?:\d+x)+(?:u?[if]\d+)?)/,
    /(?<number>-?\b\d[\w.]*(?:[+-]\d+)?)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);
const OPERAND = /^\s*%\w+ = ("(tfl|tosa|kernel)\.(const|none|weights|alloc|input|output)"\(\) .*(tensor|memref|none)|tosa\.const_shape)/;
const FIRST_LINES = 400;

function highlighted(line, own) {
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(line.slice(end, match.index), html("span", { class: own.test(match[0]) ? `${kind} own` : kind }, match[0]));
    end = match.index + match[0].length;
  }
  return html("div", {}, parts, line.slice(end));
}

function stageColumn(stage, node, code) {
  const all = node.code[stage].map((i) => code[i]).join("\n").split("\n").slice(0, -1);
  const computing = all.filter((line) => !OPERAND.test(line));
  const lines = $("#constants").checked || !computing.length ? all : computing;
  const own = new RegExp(`["+]${node.subgraph ? `g${node.subgraph}/` : ""}\\w+:${node.index}\\b`);
  const listing = html("pre", {}, lines.slice(0, FIRST_LINES).map((line) => highlighted(line, own)));
  if (lines.length > FIRST_LINES) {
    const more = html("button", {}, `Show ${plural(lines.length - FIRST_LINES, "more line")}`);
    more.addEventListener("click", () => {
      more.remove();
      fill(listing, {}, [lines.slice(FIRST_LINES).map((line) => highlighted(line, own))]);
    });
    listing.append(more);
  }
  const size = lines.length ? plural(lines.length, "line") : node.supported ? "folded away, or unused" : "not reached";
  const heading = html("h3", {}, stage, html("span", { class: "faint" }, ` ${size}`));
  return html("div", { class: "stage", "data-stage": stage }, heading, listing);
}

async function showStages() {
  const code = await pieces;
  if (chosen === null) return;
  const stages = model.stages.filter((stage) => shownStages.has(stage));
  $("#stages").replaceChildren(...stages.map((stage) => stageColumn(stage, nodes[chosen], code)));
}

function drawToggles() {
  for (const stage of model.stages) {
    const button = html("button", { "aria-pressed": shownStages.has(stage) }, stage);
    button.addEventListener("click", () => {
      if (!shownStages.delete(stage)) shownStages.add(stage);
      button.setAttribute("aria-pressed", shownStages.has(stage));
      showStages();
    });
    $("#toggles").append(button);
  }
}

function choose(i, clicked) {
  for (const element of views[chosen] ?? []) element.classList.remove("picked");
  chosen = i;
  for (const element of views[i]) element.classList.add("picked");
  if (!clicked?.closest("#graph")) $("#graph .node.picked").scrollIntoView({ block: "center", inline: "center" });
  if (!clicked?.closest("#nodes")) rows[i].scrollIntoView({ block: "center" });
  showDetails(nodes[i]);
  showStages();
}

/** The node in the address, else the first that is not supported, else the slowest. */
function chooseFirst() {
  const tests = [(node) => `#${node.name}` === location.hash, (node) => !node.supported, (node) => node.us === slowest];
  if (nodes.length) choose(tests.map((test) => nodes.findIndex(test)).find((i) => i >= 0) ?? 0);
}

document.addEventListener("click", (event) => {
  const element = event.target.closest("[data-node]");
  if (!element) return;
  choose(Number(element.dataset.node), element);
  history.replaceState(null, "", `#${nodes[chosen].name}`);
});
document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.target.closest("pre")) return;
  event.preventDefault();
  const listed = [...$("#nodes tbody").children].filter((row) => !row.hidden);
  const next = listed[listed.indexOf(rows[chosen]) + step];
  if (next) choose(Number(next.dataset.node));
});
addEventListener("hashchange", chooseFirst);
$("#filter").addEventListener("input", (event) => filter(event.target.value));
$("#wrap").addEventListener("change", (event) => $("#stages").classList.toggle("wrap", event.target.checked));
$("#constants").addEventListener("change", showStages);
$("#wide").addEventListener("click", (event) => {
  event.target.setAttribute("aria-pressed", document.body.classList.toggle("wide"));
  zoom(1);
});
$("#smaller").addEventListener("click", () => zoom(1 / 1.4));
$("#larger").addEventListener("click", () => zoom(1.4));

$("#stages").classList.toggle("wrap", $("#wrap").checked);
drawHeader();
drawGraph();
drawTable();
drawToggles();
chooseFirst();
