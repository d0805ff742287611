"use strict";
// The report's script. The data's words and figures all come from Python: fit_page.py and row_section.py write `data`.
// This only chooses what is shown. It inserts the user's values as text, and never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const FIRST_SHOWN = 10; // rows, until the reader asks for the others
// `target` is the chosen class's position, as text, and `row` is the chosen row's position in `data.rows`.
const state = { target: data.defaultClass, search: "", row: 0, showsAll: false };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const normalised = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
const fields = data.rows.map((row) => row.fields.map(normalised));
const tableRows = data.rows.map((row, position) => {
  const name = make("th", { scope: "row" }, make("button", { type: "button" }, row.name));
  const tableRow = make("tr", { className: "row" }, name, ...data.columns.map(() => make("td", {})));
  tableRow.addEventListener("click", () => choose(position));
  return tableRow;
});
const detail = make("tr", { id: "detail" }, make("td", { colSpan: 1 + data.columns.length }));

// A negated value is matched only from its start, so that "surv" does not find "not survived".
const hasWordStarting = (field, term) => field.startsWith(term) || (!/^not?[ _]/.test(field) && field.includes(` ${term}`));

// Return the positions of the rows that match every comma-separated term. If some row has the term as a whole value, it
// matches only whole values, so that "male" is not found in "female". Otherwise it matches the start of a word.
function matching(search) {
  const isWholeValue = (term) => fields.some((rowFields) => rowFields.includes(term));
  const terms = (isWholeValue(normalised(search)) ? [search] : search.split(",")).map(normalised).filter(Boolean);
  const tests = terms.map((term) => (isWholeValue(term) ? (field) => field === term : (field) => hasWordStarting(field, term)));
  const positions = [...fields.keys()].filter((position) => tests.every((test) => fields[position].some(test)));
  return { positions, isExact: terms.every(isWholeValue) };
}

// Return one step of a waterfall. A name that is a number is a position in `row.values`.
function stepItem(row, [name, figure, tone, left, width]) {
  const bar = make("i", { className: `bar ${tone}` });
  Object.assign(bar.style, { left: `${left}%`, width: `${width}%` });
  return make("li", { className: tone },
    make("span", { className: "name" }, typeof name === "number" ? row.values[name] : name),
    make("span", { className: "track", ariaHidden: "true" }, bar),
    make("span", { className: "figure" }, figure));
}

function showDetail(position) {
  const row = data.rows[position];
  const waterfall = row.byClass[state.target];
  const chart = make("ul", { className: "chart" }, ...waterfall.steps.map((step) => stepItem(row, step)));
  detail.firstChild.replaceChildren(make("p", {}, waterfall.sentence), chart, make("p", { className: "soft" }, row.support));
  tableRows[position].after(detail);
}

function showRows() {
  const { positions, isExact } = matching(state.search);
  const chosen = positions.includes(state.row) ? state.row : positions[0];
  state.showsAll ||= positions.indexOf(chosen) >= FIRST_SHOWN;
  const ranks = new Map(positions.map((position, rank) => [position, rank]));
  tableRows.forEach((tableRow, position) => {
    tableRow.hidden = !ranks.has(position);
    tableRow.classList.toggle("later", ranks.get(position) >= FIRST_SHOWN);
    tableRow.classList.toggle("chosen", position === chosen);
    Object.assign(tableRow.querySelector("button"), { tabIndex: position === chosen ? 0 : -1, ariaExpanded: position === chosen });
    data.rows[position].byClass[state.target].cells.forEach((text, cell) => (tableRow.cells[1 + cell].textContent = text));
  });
  positions.length ? showDetail(chosen) : detail.remove();
  byId("rows").hidden = !positions.length;
  byId("rows").classList.toggle("whole", state.showsAll);
  byId("more").hidden = state.showsAll || positions.length <= FIRST_SHOWN;
  byId("more").textContent = `Show the other ${positions.length - FIRST_SHOWN}`;
  const verb = isExact ? "with" : "with a word that begins with";
  const found = `${positions.length} of the ${tableRows.length} on this page, ${verb} “${state.search.trim()}”.`;
  byId("found").textContent = state.search.trim() ? `${found} ${isExact && positions.length ? "" : data.searchHint}` : "";
}

// Bring the page in line with `state`. That includes the controls, whose old values the browser may have restored.
function show() {
  for (const part of document.querySelectorAll("[data-class]")) part.hidden = part.dataset.class !== state.target;
  if (byId("class")) byId("class").value = state.target;
  if (!tableRows.length) return;
  if (byId("search").value !== state.search) byId("search").value = state.search;
  showRows();
}

function change(changes) {
  Object.assign(state, changes);
  show();
  history.replaceState(state, "");
}

function choose(position) {
  change({ row: position });
  tableRows[position].querySelector("button").focus({ preventScroll: true });
  detail.scrollIntoView({ block: "nearest" });
  tableRows[position].scrollIntoView({ block: "nearest" });
}

function moveByKey(event) {
  const { positions } = matching(state.search);
  const rank = positions.indexOf(tableRows.indexOf(event.target.closest("tr")));
  const next = positions[{ ArrowDown: rank + 1, ArrowUp: rank - 1, Home: 0, End: positions.length - 1 }[event.key]];
  if (next === undefined) return;
  event.preventDefault();
  choose(next);
}

byId("class")?.addEventListener("change", (event) => change({ target: event.target.value }));
if (tableRows.length) {
  byId("rows").tBodies[0].append(...tableRows);
  byId("rows").addEventListener("keydown", moveByKey);
  byId("search").addEventListener("input", (event) => change({ search: event.target.value }));
  byId("more").addEventListener("click", () => choose(matching(state.search).positions[FIRST_SHOWN]));
}
// Restore the state after a reload. The file may have been written again since, with other classes.
const savedState = history.state;
if (savedState && data.classes.includes(savedState.target)) Object.assign(state, savedState);
addEventListener("pageshow", show);
show();
