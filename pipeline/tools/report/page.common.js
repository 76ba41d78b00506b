"use strict";

// The data, and what all parts of the page share.
// Text from the model reaches the page only through `append` and attributes, which never parse it.

const $ = (selector) => document.querySelector(selector);
const model = JSON.parse($("#data").textContent);
const nodes = model.nodes;
const refused = nodes.filter((node) => !node.supported).length;
let chosen = null; // a position in `nodes`, as is every `i`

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
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const share = (part) => (part > 0 && part < 1e-4 ? "<0.01%" : `${number(100 * part, 2)}%`);
const decibels = (db, unit = "") => (db === model.accuracy.exact ? "exact" : number(db, 1) + unit);
const joined = (parts, separator) => parts.filter(Boolean).flatMap((part, n) => (n ? [separator, part] : [part]));
const isPresent = (value) => value !== null && value !== undefined;

/** Make an element stand for a node: a click on it chooses the node, and it is marked while that is chosen. */
function view(i, element) {
  element.dataset.node = i;
  element.classList.toggle("refused", !nodes[i].supported);
  element.classList.toggle("picked", i === chosen);
  return element;
}

/** The node that some text names: any of its layers, its index, a symbol that starts with a layer, or its result. */
function findNode(text) {
  const layer = text.split(/[+~]/)[0].trim();
  const tests = [
    (node) => node.layers.includes(layer),
    (node) => `${node.index}` === text,
    (node) => text && node.outputs.some((tensor) => tensor.name === text),
  ];
  return tests.map((test) => nodes.findIndex(test)).find((i) => i >= 0);
}
