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

// Return the positions of the rows that match the comma-separated terms: any of those that are ids, and all the others.
// If some row has a term as a whole value, it matches only whole values, so that "male" is not found in "female".
// Otherwise it matches the start of a word, or any part of an id. A row's first field is its id.
function matching(search) {
  const isWholeValue = (term) => fields.some((rowFields) => rowFields.includes(term));
  const terms = (isWholeValue(normalised(search)) ? [search] : search.split(",")).map(normalised).filter(Boolean);
  const matches = (term, isWhole) => ([id, ...values]) =>
    isWhole ? id === term || values.includes(term) : id.includes(term) || values.some((value) => hasWordStarting(value, term));
  const tests = terms.map((term) => matches(term, isWholeValue(term)));
  const namesRows = (test) => fields.some(([id]) => test([id]));
  const idTests = tests.filter(namesRows).length > 1 ? tests.filter(namesRows) : [];
  const isFound = (row) =>
    (!idTests.length || idTests.some((test) => test([row[0]]))) && tests.every((test) => idTests.includes(test) || test(row));
  return { positions: [...fields.keys()].filter((position) => isFound(fields[position])), isExact: terms.every(isWholeValue) };
}

// Return one step of a waterfall. A name that is a number is a position in `row.values`.
function stepItem(row, [name, figure, tone, left, width]) {
  const bar = make("i", { className: `bar ${tone}` });
  Object.assign(bar.style, { left: `${left}%`, width: `${width}%` });
  return make("li", { className: tone === "total" ? tone : "" },
    make("span", { className: "name" }, typeof name === "number" ? row.values[name] : name),
    make("span", { className: "track", ariaHidden: "true" }, bar),
    make("span", { className: "figure" }, figure));
}

function axisItem(ticks) {
  const labels = ticks.map(([at, text]) => {
    const label = make("span", {}, text);
    label.style.left = `${at}%`;
    return label;
  });
  return make("li", { className: "axis", ariaHidden: "true" }, make("span", { className: "ticks" }, ...labels));
}

function showDetail(position) {
  const row = data.rows[position];
  const waterfall = row.byClass[state.target];
  const chart = make("ul", { className: "chart" }, ...waterfall.steps.map((step) => stepItem(row, step)), axisItem(waterfall.ticks));
  const [first, second] = [...waterfall.ticks.map(([at]) => at), 200, 400];
  chart.style.setProperty("--letters", Math.max(...waterfall.steps.map(([, figure]) => figure.length)) + 1);
  chart.style.setProperty("--first", `${first}%`);
  chart.style.setProperty("--step", `${second - first}%`);
  detail.firstChild.replaceChildren(make("p", {}, waterfall.sentence), make("figure", {}, chart), make("p", { className: "soft" }, row.support));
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
  const verb = isExact ? "with" : "that match";
  const found = `${positions.length} of the ${tableRows.length} on this page, ${verb} “${state.search.trim()}”.`;
  byId("found").textContent = state.search.trim() ? `${found} ${positions.length ? "" : data.searchHint}` : "";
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

// Choose a class, and keep the section that is being read where it is. Each class's sections have their own heights.
function changeClass(target) {
  const shown = () => [...document.querySelectorAll("section, [data-part=opening]")].filter((part) => part.offsetHeight);
  const top = byId("class").getBoundingClientRect().bottom;
  const read = shown().filter((part) => part.getBoundingClientRect().bottom > top);
  const places = read.map((part) => [part.dataset.part, part.getBoundingClientRect().top]);
  change({ target });
  for (const [name, place] of places) {
    const same = shown().find((part) => part.dataset.part === name);
    if (same) return scrollBy(0, same.getBoundingClientRect().top - place);
  }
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

byId("class")?.addEventListener("change", (event) => changeClass(event.target.value));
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
