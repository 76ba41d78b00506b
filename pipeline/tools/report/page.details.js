// What there is to say about the chosen node.

const link = (i) => html("a", { href: `#${nodes[i].name}`, "data-link": i }, nodes[i].name);
const line = (...parts) => html("p", {}, ...parts);
const aside = (kind, ...parts) => html("span", { class: `aside ${kind}` }, ...parts);
const group = (title, items) => (items.length ? [html("h3", {}, title), ...items] : []);

function layerLink(name) {
  const i = findNode(name);
  return isPresent(i) && i !== chosen ? html("a", { href: `#${name}`, "data-link": i }, name) : name;
}

function timeLines(node) {
  if (refused) return [];
  if (node.us) return [line(html("strong", {}, `${micros(node.us)} µs`), `, ${percent(node.us / model.us)} of the model`)];
  if (node.kernels.length) return [line("None of its own: it is fused into ", layerLink(node.kernels[0].owner))];
  return [line(node.unused ? "None: nothing uses its result" : "None: it needs no kernel")];
}

function accuracyLines({ accuracy }) {
  if (!accuracy) return [];
  if (accuracy.constant) return [line("Not compared: it computes only weights or shapes")];
  if (!accuracy.match) return [line("No tensor of the float model has the name and the shape of its result")];
  const figures = [
    html("strong", {}, `Own SNR ${decibels(accuracy.own_snr_db, " dB")}`),
    `so far ${decibels(accuracy.snr_db, " dB")}`,
    isPresent(accuracy.clipped) && `${share(accuracy.clipped)} clipped`,
  ];
  return [line(joined(figures, ", "), aside("", `${accuracy.match} in the float model`))];
}

function kernelLine(kernel) {
  const rate = kernel.gops ? `, ${number(kernel.gops, 1)} Gop/s, ${percent(kernel.share)} of the limit` : "";
  const fused = kernel.layers.length > 1 && aside("", joined(kernel.layers.map(layerLink), " + "));
  return line(html("code", {}, kernel.name), ` ${micros(kernel.us)} µs${rate}`, fused);
}

function tensorLine(tensor) {
  const facts = [tensor.role, tensor.quantization].filter(Boolean).join(", ");
  return line(html("code", {}, `${tensor.dtype} ${shape(tensor)}`), ` ${facts}`, aside("tensor", tensor.name));
}

function neighbourLine(word, tensors) {
  const others = [...new Set(tensors.flatMap((tensor) => tensor.nodes))].map(link);
  const port = tensors.find((tensor) => tensor.role === `the graph's ${word === "From" ? "input" : "output"}`);
  const parts = joined([...others, port?.role], ", ");
  return parts.length ? [html("p", { id: word.toLowerCase() }, html("span", { class: "faint" }, `${word} `), parts)] : [];
}

function showDetails(node) {
  const options = Object.entries(node.options).map((pair) => pair.join(" = ")).join(", ");
  const custom = node.custom.length ? [line(`tosa.custom ${node.custom.join(", ")}`)] : [];
  const [time, accuracy] = [group("Time", timeLines(node)), group("Accuracy", accuracyLines(node))];
  $("#name").replaceChildren(node.name, " ", html("span", { class: "faint" }, node.operator));
  $("#support").replaceChildren(node.supported ? "supported" : "not supported");
  $("#support").classList.toggle("refused", !node.supported);
  $("#details").replaceChildren(
    ...group("Why not", node.supported ? [] : [html("p", { class: "refused" }, node.reason)]),
    ...(measure === MEASURES.time ? [...time, ...accuracy] : [...accuracy, ...time]),
    ...group("Neighbours", [...neighbourLine("From", node.inputs), ...neighbourLine("To", node.outputs)]),
    ...group("Kernels", node.kernels.map(kernelLine)),
    ...group("Inputs", node.inputs.map(tensorLine)),
    ...group("Outputs", node.outputs.map(tensorLine)),
    ...group("Options", options ? [line(options)] : []),
    ...group("Beyond standard TOSA", custom),
  );
  $("#details").scrollTop = 0;
}
