// The title, and the plot of the measure along the model.

function drawHeader() {
  document.title = `${model.title} · tosajit`;
  $("#title").append(model.title);
  const outcome = refused
    ? [`${number(refused)} not supported, so nothing was timed`]
    : [plural(model.kernels, "kernel"), `${micros(model.us)} µs on ${model.cpu}`, plural(model.threads, "thread")];
  $("#summary").append([plural(nodes.length, "node"), ...outcome].join(" · "));
  document.body.classList.toggle("uncompiled", refused > 0);
  for (const [name, { title }] of Object.entries(MEASURES)) $("#measure").append(html("option", { value: name }, title));
  $("#measure").hidden = $("#accuracy").hidden = !model.accuracy;
  if (!model.accuracy) return;
  const { against, samples, seeded, agreement, unmatched } = model.accuracy;
  const facts = [
    `Against ${against} on ${plural(samples, seeded ? "seeded sample" : "sample")}`,
    isPresent(agreement) && `top class agrees in ${percent(agreement)}`,
    unmatched && `${plural(unmatched, "node")} without a match`,
  ];
  $("#accuracy").append(...joined(facts, " · "));
}

const along = (position) => `${(100 * position) / nodes.length}%`;

function bars() {
  const bar = (part, i) => ({ x: along(i + 0.1), y: `${100 - 100 * part}%`, width: along(0.8), height: `${100 * part}%` });
  return { marks: measure.heats.map((part, i) => svg("rect", { class: "mark", ...bar(part, i) })), backdrop: [] };
}

/** Both ratios on one axis: a line for that so far, and a dot for each node's own. Exact values lie on top. */
function curves() {
  const [total, own] = [MEASURES.total, MEASURES.own].map(({ value }) => nodes.map(value));
  const ratios = [...total, ...own].filter((db) => isPresent(db) && Math.abs(db) < model.accuracy.exact);
  const low = 10 * Math.floor(Math.min(40, ...ratios) / 10);
  const high = Math.min(low + 80, 10 * Math.ceil(Math.max(low + 20, ...ratios) / 10));
  const y = (db) => `${92 - 84 * Math.max(0, Math.min(1, (db - low) / (high - low)))}%`;
  const grid = [low, (low + high) / 2, high].flatMap((db) => [
    svg("line", { class: "grid", x2: "100%", y1: y(db), y2: y(db) }),
    svg("text", { x: -6, y: y(db) }, `${db} dB`),
  ]);
  const known = [...nodes.keys()].filter((i) => isPresent(total[i]));
  const line = known.map((to, n) => {
    const from = known[n - 1] ?? to;
    return svg("line", { class: "curve", x1: along(from + 0.5), y1: y(total[from]), x2: along(to + 0.5), y2: y(total[to]) });
  });
  const dot = (db, i) => svg("circle", { class: db > high ? "mark exact" : "mark", cx: along(i + 0.5), cy: y(db) });
  return { marks: own.map((db, i) => isPresent(db) && dot(db, i)), backdrop: [...grid, ...line] };
}

function drawPlot() {
  const { marks, backdrop } = measure.inDecibels ? curves() : bars();
  const slots = nodes.map((node, i) => {
    const title = svg("title", {}, ...joined([node.name, figure(node)], " · "));
    return view(i, svg("g", {}, svg("rect", { class: "slot", x: along(i), width: along(1), height: "100%" }, title), marks[i]));
  });
  $("#plot").replaceChildren(...slots, ...backdrop);
  $("#plot").setAttribute("aria-label", `The ${measure.title} of each node`);
  $("#series").hidden = !measure.inDecibels;
  $("#legend").replaceChildren(measure.ends[0], html("i", {}), measure.ends[1]);
}
