// Asks the server for the parts of the page at this address, and replaces those that have changed.
"use strict";

// The pause grows with what an update costs, so that watching takes little from the training.
const [SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS, PAUSE_PER_COST] = [2000, 5000, 30];
const CHART_SETTINGS = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
};
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let timer, latestRequest, plotly, release;
let move; // the reader's last change of the address, until the page shows the answer to it
let draft; // the field that the reader has typed in, and has neither left nor confirmed

const address = () => new URLSearchParams(location.search);

function loadPlotly() {
  plotly ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload, onerror }));
  });
  return plotly;
}

async function drawChart(element) {
  await loadPlotly();
  const { data, layout: own } = element.chart;
  const keys = address();
  const layout = structuredClone(own);
  const isCurves = element.dataset.name === "curves";
  Object.assign(layout, {
    margin: { t: 30, r: 10, b: 10, l: 10 },
    font: { family: "system-ui, sans-serif" },
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", maxheight: 0.3 },
    hovermode: "closest",
    hoverlabel: { namelength: -1 },
    showlegend: true,
    uirevision: location.search, // keeps hidden lines hidden through an update
  });
  const zoom = (isCurves && keys.get("zoom")?.split(",").map(Number)) || [];
  ["x", "y"].forEach((name, place) => {
    const axis = Object.assign(layout[`${name}axis`], { automargin: true, zeroline: false, minorloglabels: "complete" });
    if (isCurves && keys.get(`log${name}`)) axis.type = "log";
    if (zoom.length === 4) axis.range = zoom.slice(2 * place, 2 * place + 2);
  });
  const isNew = !element.on;
  await Plotly.react(element, data, layout, CHART_SETTINGS);
  if (isNew && isCurves) element.on("plotly_relayout", () => rememberZoom(element.layout));
  element.dataset.drawn = element.dataset.stamp;
}

function rememberZoom({ xaxis, yaxis }) {
  const keys = address();
  if (xaxis.autorange && yaxis.autorange) keys.delete("zoom");
  else keys.set("zoom", [...xaxis.range, ...yaxis.range].map((end) => +end.toPrecision(7)).join(","));
  history.replaceState(history.state, "", `?${keys}`);
}

// Returns whether it has taken the content.
function fill(element, content, hasMoved) {
  if (typeof content !== "string") {
    element.classList.add("chart"); // without its own class Plotly would start anew
    element.chart = content;
    return true;
  }
  const { scrollTop, scrollHeight, clientHeight } = element;
  const followsTheEnd = scrollHeight - scrollTop - clientHeight < 5;
  // Long output loses its first lines as it grows, so it stands still while the reader is up in it.
  if (!followsTheEnd && !hasMoved && element.dataset.name === "output") return false;
  const fresh = document.createElement("template");
  fresh.innerHTML = content; // the server has escaped all of the user's text
  morph(element, fresh.content, hasMoved ? draft : document.activeElement);
  if (followsTheEnd) element.scrollTop = element.scrollHeight;
  return true;
}

function show(parts, hasMoved) {
  const present = new Map([...main.children].map((element) => [element.dataset.name, element]));
  for (const [name, element] of present) {
    if (parts.some((part) => part.name === name)) continue;
    if (element.on) Plotly.purge(element);
    element.remove();
  }
  const drawings = parts.map(({ name, stamp, content }, place) => {
    const element = present.get(name) ?? document.createElement("section");
    if (main.children[place] !== element) main.insertBefore(element, main.children[place] ?? null);
    element.dataset.name = name;
    if (content === undefined || fill(element, content, hasMoved)) element.dataset.stamp = stamp;
    if (element.chart && (content !== undefined || hasMoved)) return drawChart(element);
  });
  document.title = `${main.querySelector("h1")?.textContent ?? ""} · gensweep`;
  return Promise.allSettled(drawings);
}

async function update() {
  clearTimeout(timer);
  const request = (latestRequest = {});
  const began = performance.now();
  if (move || !document.hidden) {
    // After a move every part is filled anew, since a form may hold what the reader chose.
    const known = move ? "" : [...main.children].map((element) => element.dataset.stamp).join(" ");
    let answer;
    try {
      answer = await (await fetch(`parts${location.search}`, { headers: { "X-Known": known.slice(0, 30000) } })).json();
    } catch {
      answer = { error: "The page has lost `gensweep watch`, and shows what it last heard." };
    }
    await release;
    if (request !== latestRequest) return;
    trouble.textContent = answer.error?.replaceAll("`", "") ?? "";
    if (answer.parts) {
      const drawn = show(answer.parts, Boolean(move));
      if (move?.scrollTo !== undefined) window.scrollTo(0, move.scrollTo);
      move = undefined;
      await drawn;
    }
    if (request !== latestRequest) return;
  }
  const pause = Math.min(LONGEST_PAUSE_MS, PAUSE_PER_COST * (performance.now() - began));
  timer = setTimeout(update, Math.max(SHORTEST_PAUSE_MS, pause));
}

const rememberPlace = () => history.replaceState({ scrollTo: scrollY }, "");

function go(search, scrollTo) {
  rememberPlace();
  history.pushState({ scrollTo: scrollTo ?? scrollY }, "", search);
  move = { scrollTo };
  update();
}

// Returns where a link leads. Its href is as old as the last answer, so only the keys that it sets are taken from it.
function destination(link) {
  if (!link.dataset.sets) return link.href;
  const [keys, own] = [address(), new URLSearchParams(link.search)];
  for (const name of link.dataset.sets.split(" ")) {
    if (own.has(name)) keys.set(name, own.get(name));
    else keys.delete(name);
  }
  return `?${keys}`;
}

main.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("stays" in link.dataset) go(destination(link));
  else go(destination(link), link.closest(".pages") ? link.closest("section").offsetTop : 0);
});

// Nothing moves under the pointer between a press and its click. A menu may swallow the release, hence the timer.
addEventListener("pointerdown", () => {
  release = new Promise((done) => {
    for (const ending of ["pointerup", "pointercancel"]) addEventListener(ending, () => setTimeout(done), { once: true });
    setTimeout(done, LONGEST_PAUSE_MS);
  });
}, { capture: true });

main.addEventListener("submit", (event) => event.preventDefault());

function ticked(tokens, { value, checked }) {
  const config = (token) => token.split("~")[0];
  const others = (tokens?.split(",") ?? []).filter((token) => config(token) !== config(value));
  if (!checked) return others.join(",");
  // The box names a colour that was free at the last answer. A tick since then may have taken it.
  return [...others, move ? config(value) : value].join(",");
}

main.addEventListener("input", ({ target }) => (draft = target));
main.addEventListener("focusout", () => (draft = undefined));

main.addEventListener("change", ({ target }) => {
  draft = undefined;
  const keys = address();
  let value = target.type === "checkbox" && !target.checked ? "" : target.value;
  if (target.name === "show") value = ticked(keys.get("show"), target);
  else keys.delete("zoom");
  if (value) keys.set(target.name, value);
  else keys.delete(target.name);
  if (/^(is|min|max)\./.test(target.name)) keys.delete("page");
  go(`?${keys}`);
});

function arrive() {
  draft = undefined;
  move = { scrollTo: history.state?.scrollTo };
  update();
}

history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
addEventListener("beforeunload", rememberPlace);
document.addEventListener("visibilitychange", () => document.hidden || update());
arrive();
if (address().has("sweep")) loadPlotly(); // the browser reads it while the server reads the store
