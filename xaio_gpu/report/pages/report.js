"use strict";
// The page's words and figures all come from Python. This only chooses what shows, and puts it in as text.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const FIRST_SHOWN = 10;
const state = { target: data.usual, search: "", row: 0, isWhole: false };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const folded = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
const fields = data.rows.map((row) => row.fields.map(folded));
const lines = data.rows.map((row, place) => {
  const name = make("th", { scope: "row" }, make("button", { type: "button" }, row.name));
  const line = make("tr", { className: "row" }, name, ...data.cells.map(() => make("td", {})));
  line.addEventListener("click", () => choose(place));
  return line;
});
const detail = make("tr", { id: "detail" }, make("td", { colSpan: 1 + data.cells.length }));

const hasWordStarting = (field, term) => field.startsWith(term) || (!/^not?[ _]/.test(field) && field.includes(` ${term}`));

// A term matches whole values, so that "male" is not found in "female". Failing those, it matches the start of a word.
function matching(search) {
  const isWhole = (term) => fields.some((own) => own.includes(term));
  const terms = (isWhole(folded(search)) ? [search] : search.split(",")).map(folded).filter(Boolean);
  const tests = terms.map((term) => (isWhole(term) ? (field) => field === term : (field) => hasWordStarting(field, term)));
  const places = [...fields.keys()].filter((place) => tests.every((test) => fields[place].some(test)));
  return { places, isExact: terms.every(isWhole) };
}

function stepLine(row, [name, figure, tone, left, width]) {
  const bar = make("i", { className: `bar ${tone}` });
  Object.assign(bar.style, { left: `${left}%`, width: `${width}%` });
  return make("li", { className: tone },
    make("span", { className: "name" }, typeof name === "number" ? row.values[name] : name),
    make("span", { className: "track", ariaHidden: "true" }, bar),
    make("span", { className: "figure" }, figure));
}

function showDetail(place) {
  const row = data.rows[place];
  const way = row.ways[state.target];
  const chart = make("ul", { className: "chart" }, ...way.steps.map((step) => stepLine(row, step)));
  detail.firstChild.replaceChildren(make("p", {}, way.sentence), chart, make("p", { className: "soft" }, row.support));
  lines[place].after(detail);
}

function showRows() {
  const { places, isExact } = matching(state.search);
  const chosen = places.includes(state.row) ? state.row : places[0];
  state.isWhole ||= places.indexOf(chosen) >= FIRST_SHOWN;
  const ranks = new Map(places.map((place, rank) => [place, rank]));
  lines.forEach((line, place) => {
    line.hidden = !ranks.has(place);
    line.classList.toggle("later", ranks.get(place) >= FIRST_SHOWN);
    line.classList.toggle("chosen", place === chosen);
    Object.assign(line.querySelector("button"), { tabIndex: place === chosen ? 0 : -1, ariaExpanded: place === chosen });
    data.rows[place].ways[state.target].cells.forEach((text, cell) => (line.cells[1 + cell].textContent = text));
  });
  places.length ? showDetail(chosen) : detail.remove();
  byId("rows").hidden = !places.length;
  byId("rows").classList.toggle("whole", state.isWhole);
  byId("more").hidden = state.isWhole || places.length <= FIRST_SHOWN;
  byId("more").textContent = `Show the other ${places.length - FIRST_SHOWN}`;
  const verb = isExact ? "with" : "with a word that begins with";
  const found = `${places.length} of the ${lines.length} on this page, ${verb} “${state.search.trim()}”.`;
  byId("found").textContent = state.search.trim() ? `${found} ${isExact && places.length ? "" : data.elsewhere}` : "";
}

// The controls are set from the state, so they match the page whatever the browser remembers of them.
function show() {
  for (const part of document.querySelectorAll("[data-class]")) part.hidden = part.dataset.class !== state.target;
  if (byId("class")) byId("class").value = state.target;
  if (!lines.length) return;
  if (byId("search").value !== state.search) byId("search").value = state.search;
  showRows();
}

function change(changes) {
  Object.assign(state, changes);
  show();
  history.replaceState(state, "");
}

function choose(place) {
  change({ row: place });
  lines[place].querySelector("button").focus({ preventScroll: true });
  detail.scrollIntoView({ block: "nearest" });
  lines[place].scrollIntoView({ block: "nearest" });
}

function moveByKey(event) {
  const { places } = matching(state.search);
  const rank = places.indexOf(lines.indexOf(event.target.closest("tr")));
  const next = places[{ ArrowDown: rank + 1, ArrowUp: rank - 1, Home: 0, End: places.length - 1 }[event.key]];
  if (next === undefined) return;
  event.preventDefault();
  choose(next);
}

byId("class")?.addEventListener("change", (event) => change({ target: event.target.value }));
if (lines.length) {
  byId("rows").tBodies[0].append(...lines);
  byId("rows").addEventListener("keydown", moveByKey);
  byId("search").addEventListener("input", (event) => change({ search: event.target.value }));
  byId("more").addEventListener("click", () => choose(matching(state.search).places[FIRST_SHOWN]));
}
// The file may have been made anew since its state was kept.
const kept = history.state;
if (kept && data.classes.includes(kept.target)) Object.assign(state, kept);
addEventListener("pageshow", show);
show();
