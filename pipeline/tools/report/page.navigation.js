// Getting around. The address names the chosen node, and each entry of the history also keeps the view.

const STEPS = { ArrowDown: 1, ArrowUp: -1 };
let current = { measure: FIRST_MEASURE, sort: FIRST_SORT, filter: "" };
let isWalking = false; // whether the arrow keys made the present entry, which they then keep changing

function showView(next) {
  if (MEASURES[next.measure] !== measure) {
    measure = MEASURES[next.measure];
    drawPlot();
    colourGraph();
    drawTable();
  }
  current = shownColumns().includes(next.sort.column) ? next : { ...next, sort: FIRST_SORT };
  $("#measure").value = current.measure;
  if ($("#filter").value !== current.filter) $("#filter").value = current.filter;
  sortRows(current.sort);
  filterRows(current.filter);
}

function changeView(change) {
  showView({ ...current, ...change });
  list.scrollTop = 0;
  history.replaceState(current, "");
}

/** What was `clicked` stays under the mouse. */
function choose(i, clicked) {
  chosen = i;
  for (const element of document.querySelectorAll(".picked")) element.classList.remove("picked");
  for (const element of document.querySelectorAll(`[data-node="${i}"], [data-ends~="${i}"]`)) element.classList.add("picked");
  if (!clicked?.closest("#graph")) centreGraph();
  if (!clicked?.closest("#nodes")) centreRow();
  showDetails(nodes[i]);
  showStages();
}

function record(replacing) {
  const address = `#${nodes[chosen].name}`;
  notify("");
  if (address !== location.hash) history[replacing ? "replaceState" : "pushState"](current, "", address);
}

function nameInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

/** Show the node in the address, else the first that is not supported, else the worst by the first measure. */
function arrive() {
  const kept = history.state ?? { ...current, filter: "" };
  showView(model.accuracy ? kept : { ...kept, measure: FIRST_MEASURE }); // the file may have been written anew
  history.replaceState(current, "");
  isWalking = false;
  if (!nodes.length) return;
  const name = nameInAddress();
  const named = findNode(name);
  const usual = refused ? nodes.findIndex((node) => !node.supported) : MEASURES[FIRST_MEASURE].heats.indexOf(1);
  const i = named ?? Math.max(usual, 0);
  notify(name && !isPresent(named) ? `This model has no layer “${name}”. The page shows ${nodes[i].name} instead.` : "");
  choose(i);
}

function notify(text) {
  $("#notice").replaceChildren(text);
  $("#notice").hidden = !text;
}

document.addEventListener("click", (event) => {
  const element = event.target.closest("[data-node], [data-link]");
  if (!element || (element.matches("a") && (event.ctrlKey || event.metaKey || event.shiftKey))) return;
  event.preventDefault();
  choose(Number(element.dataset.node ?? element.dataset.link), element);
  record(false);
  isWalking = false;
});
document.addEventListener("keydown", (event) => {
  const isModified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (!STEPS[event.key] || isModified || chosen === null || event.target.closest("#stages, #details, select")) return;
  event.preventDefault();
  const next = nextRow(STEPS[event.key]);
  if (!isPresent(next)) return;
  choose(next);
  if (!event.repeat) record(isWalking); // browsers limit the rate, so a key that is held counts when it goes up
  isWalking ||= !event.repeat;
});
document.addEventListener("keyup", (event) => STEPS[event.key] && isWalking && record(true));
$("#nodes thead").addEventListener("click", (event) => {
  const column = event.target.closest("th").dataset.column;
  const rising = column === current.sort.column ? !current.sort.rising : Boolean(COLUMNS[column].rising);
  changeView({ sort: { column, rising } });
});
$("#filter").addEventListener("input", (event) => changeView({ filter: event.target.value }));
$("#measure").addEventListener("change", (event) => {
  changeView({ measure: event.target.value });
  choose(chosen);
});
addEventListener("popstate", arrive);

history.scrollRestoration = "manual";
drawHeader();
drawGraph();
drawToggles();
arrive();
