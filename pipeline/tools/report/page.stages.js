// The chosen node's IR, stage by stage.

const pieces = new Response(
  new Blob([Uint8Array.from(atob($("#code").textContent), (c) => c.charCodeAt(0))])
    .stream()
    .pipeThrough(new DecompressionStream("gzip")),
).json();
const shownStages = new Set(["named", "tosa", "kernels", "asm"]);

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

function whyNoCode(node) {
  if (!node.supported) return "Not reached: the node is not supported.";
  if (node.unused) return "No code: nothing uses its result.";
  if (refused) return "It is supported. Its code shows once the nodes around it are too.";
  return "No code of its own: it is folded into a constant, or into the nodes that read it.";
}

function stageColumn(stage, node, code) {
  const isMain = (piece) => node.kernels.length > 0 && piece.split("\n", 1)[0].includes(node.kernels[0].name);
  const isReached = node.supported || stage !== "tosa"; // where a refused node leaves only a placeholder
  const ordered = (isReached ? node.code[stage] : []).map((n) => code[n]).sort((a, b) => isMain(b) - isMain(a));
  const all = ordered.join("\n").split("\n").slice(0, -1);
  const computing = all.filter((line) => !OPERAND.test(line));
  const lines = $("#constants").checked || !computing.length ? all : computing;
  const own = new RegExp(`["+]${node.subgraph ? `g${node.subgraph}/` : ""}\\w+:${node.index}\\b`);
  const listing = html("pre", { tabindex: 0 }, lines.slice(0, FIRST_LINES).map((line) => highlighted(line, own)));
  if (lines.length > FIRST_LINES) {
    const more = html("button", {}, `Show ${plural(lines.length - FIRST_LINES, "more line")}`);
    more.addEventListener("click", () => {
      listing.focus();
      more.remove();
      fill(listing, {}, [lines.slice(FIRST_LINES).map((line) => highlighted(line, own))]);
    });
    listing.append(more);
  }
  const heading = html("h3", {}, stage, lines.length && html("span", { class: "faint" }, ` ${plural(lines.length, "line")}`));
  const body = lines.length ? listing : html("p", { class: "faint" }, whyNoCode(node));
  return html("div", { class: "stage", "data-stage": stage }, heading, body);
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
    button.addEventListener("click", async () => {
      if (!shownStages.delete(stage)) shownStages.add(stage);
      button.setAttribute("aria-pressed", shownStages.has(stage));
      await showStages();
      $(`[data-stage="${stage}"]`)?.scrollIntoView({ block: "nearest" });
    });
    $("#toggles").append(button);
  }
}

$("#wrap").addEventListener("change", (event) => $("#stages").classList.toggle("wrap", event.target.checked));
$("#constants").addEventListener("change", showStages);
