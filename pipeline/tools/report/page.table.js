// The table of nodes. A column's `key` orders the rows, and a row without one goes last either way.

const gops = (node) => (node.macs && node.us ? (2 * node.macs) / node.us / 1000 : null);
const elements = (node) => node.outputs[0]?.shape.reduce((a, b) => a * b, 1);
const withoutTime = (node) => (node.kernels.length ? "fused" : "");
const withoutMatch = (node) => (node.accuracy && !node.accuracy.constant ? "no match" : "");
const COLUMNS = {
  node: { title: "#", kind: "figure", key: (node, i) => i, text: (i) => `${nodes[i].index}`, rising: true },
  layer: { title: "Layer", kind: "words", key: (node) => node.name, text: String, rising: true },
  output: { title: "Output", key: elements, text: (_, node) => shape(node.outputs[0]) },
  us: { title: "µs", kind: "figure", key: MEASURES.time.value, text: micros, absent: withoutTime },
  time: { title: "Time", kind: "figure", key: MEASURES.time.value, text: (us) => percent(us / model.us) },
  macs: { title: "MACs", kind: "figure", key: (node) => node.macs || null, text: compact },
  gops: { title: "Gop/s", kind: "figure", key: gops, text: (rate) => number(rate, rate < 100 ? 1 : 0) },
  total: { title: "SNR so far", kind: "figure", key: MEASURES.total.value, text: (db) => decibels(db), rising: true, absent: withoutMatch },
  own: { title: "Own SNR", kind: "figure", key: MEASURES.own.value, text: (db) => decibels(db), rising: true },
  clipped: { title: "Clipped", kind: "figure", key: MEASURES.clipped.value, text: share },
  reason: { title: "Why not", kind: "words", key: (node, i) => (node.supported ? null : i), text: (i) => nodes[i].reason, rising: true },
};
const FIRST_SORT = { column: refused ? "reason" : "node", rising: true };
const collator = new Intl.Collator("en", { numeric: true });
const list = $("#list .scroll");
let rows = [];

function shownColumns() {
  if (refused) return ["node", "layer", "reason"];
  const figures = measure === MEASURES.time ? ["us", "time", "macs", "gops"] : ["total", "own", "clipped"];
  return ["node", "layer", "output", ...figures];
}

function cell(name, i) {
  const { kind = "", key, text, absent } = COLUMNS[name];
  const value = key(nodes[i], i);
  const attributes = MEASURES[name] === measure ? { class: `${kind} barred`, style: `--heat: ${heat(i)}` } : { class: kind };
  return html("td", attributes, isPresent(value) ? text(value, nodes[i]) : absent?.(nodes[i]));
}

function drawTable() {
  const names = shownColumns();
  const heading = (name) =>
    html("th", { class: COLUMNS[name].kind ?? "", "data-column": name }, html("button", {}, COLUMNS[name].title));
  rows = nodes.map((_, i) => view(i, html("tr", {}, names.map((name) => cell(name, i)))));
  $("#nodes thead tr").replaceChildren(...names.map(heading));
}

function sortRows({ column, rising }) {
  $("th[aria-sort]")?.removeAttribute("aria-sort");
  $(`th[data-column="${column}"]`).setAttribute("aria-sort", rising ? "ascending" : "descending");
  const keys = nodes.map(COLUMNS[column].key);
  const order = (a, b) => (rising ? 1 : -1) * (typeof a === "string" ? collator.compare(a, b) : a - b);
  const keyed = [...nodes.keys()].filter((i) => isPresent(keys[i])).sort((a, b) => order(keys[a], keys[b]));
  const others = [...nodes.keys()].filter((i) => !isPresent(keys[i]));
  $("#nodes tbody").replaceChildren(...[...keyed, ...others].map((i) => rows[i]));
}

const searched = nodes.map((node) => {
  const named = [...node.inputs, ...node.outputs, ...node.kernels].map(({ name }) => name);
  return [...node.layers, node.operator, node.reason, ...named].join("\n").toLowerCase();
});

function filterRows(query) {
  const wanted = query.trim().toLowerCase();
  rows.forEach((row, i) => (row.hidden = !searched[i].includes(wanted)));
  const count = rows.filter((row) => !row.hidden).length;
  $("#count").replaceChildren(wanted ? `${number(count)} of ${number(nodes.length)}` : "");
  $("#nothing").replaceChildren(`No layer, operator, tensor, kernel or reason contains “${query.trim()}”.`);
  $("#nothing").hidden = count > 0 || !wanted;
}

/** The next listed node up or down from the chosen one, which the filter may have hidden. */
function nextRow(step) {
  const ordered = [...$("#nodes tbody").children];
  const at = ordered.indexOf(rows[chosen]);
  const beyond = step > 0 ? ordered.slice(at + 1) : ordered.slice(0, at).reverse();
  const next = beyond.find((row) => !row.hidden) ?? (rows[chosen].hidden ? ordered.find((row) => !row.hidden) : null);
  return next && Number(next.dataset.node);
}

/** Unless it is in sight already. */
function centreRow() {
  if (!rows[chosen] || rows[chosen].hidden) return;
  const [row, head, whole] = [rows[chosen], $("#nodes th"), list].map((element) => element.getBoundingClientRect());
  if (row.top < head.bottom || row.bottom > whole.bottom) list.scrollBy(0, row.top - (head.bottom + whole.bottom - row.height) / 2);
}
