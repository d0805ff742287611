"use strict";
// Everything from the data goes into the page through `make`, as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const element = Object.assign(document.createElement(tag), rest);
  Object.assign(element.style, style);
  element.append(...children);
  return element;
}

function fillTable(id, heads, lines) {
  const body = make("tbody", {}, ...lines.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)))));
  const head = make("tr", {}, ...heads.map((text) => make("th", { scope: "col" }, text)));
  byId(id).replaceChildren(...(heads.length ? [make("thead", {}, head)] : []), body);
  return [...body.rows];
}

// Probabilities are shown as percentages, and pushes as percentage points.
const scale = data.numeric ? 1 : 100;
const largest = Math.max(...data.features.map((feature) => feature.importance)) * scale || 1;
const digits = Math.min(12, Math.max(0, (data.numeric ? 2 : 1) - Math.floor(Math.log10(largest)), data.numeric ? 0 : 1));
const figure = (value) => Math.abs(value * scale).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const level = (value) => (value < 0 && data.numeric ? "−" : "") + figure(value) + (data.numeric ? "" : "%");
const push = (value) => (value < 0 ? "−" : "+") + figure(value);
const listed = (names) => new Intl.ListFormat("en").format(names);
const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;

// The values that push most each way, among those that are not very rare.
function directions(feature, target) {
  const means = feature.means[target];
  const named = means.map((_, i) => i).filter((i) => feature.phrases[i] !== null);
  const common = named.filter((i) => feature.shares[i] >= 0.02);
  const order = (common.length > 1 ? common : named).sort((a, b) => means[b] - means[a]);
  const ends = [[order[0], 1, "Up"], [order.at(-1), -1, "Down"]].filter(([i, sign]) => means[i] * sign > 0);
  return ends.map(([i, , word]) => `${word} when ${feature.phrases[i]} (${push(means[i])}${data.numeric ? "" : " points"}).`).join(" ");
}

function showOverall(target) {
  const real = data.features.filter((feature) => feature.above !== false);
  const weak = data.features.filter((feature) => feature.above === false).map((feature) => feature.name);
  const overall = data.numeric
    ? `On average, ${data.classes[target]} is ${level(data.base[target])}.`
    : `Overall, the chance of ${data.classes[target]} is ${level(data.base[target])}.`;
  byId("finding").textContent = real.length
    ? `${overall} It depends most on ${listed(real.slice(0, 3).map((feature) => feature.name))}. ${directions(real[0], target)}`
    : `${overall} No column tells more about it than chance would.`;
  byId("chance").textContent = data.features[0].above === null
    ? "The columns were not tested against chance."
    : weak.length ? `No more than chance: ${listed(weak)}.` : "Every column below tells more than chance would.";

  const widest = Math.max(...data.features.map((feature) => Math.max(feature.importance, feature.chance)));
  byId("bars").replaceChildren(...data.features.map((feature) => {
    const colour = feature.above === false ? "var(--grey)" : "var(--down)";
    const track = make("div", { className: "track" },
      make("div", { style: { width: percent(feature.importance, widest), background: colour } }),
      feature.chance === null ? "" : make("div", { className: "mark", style: { left: percent(feature.chance, widest) } }),
      make("span", { style: { left: percent(Math.max(feature.importance, feature.chance), widest) } }, figure(feature.importance)));
    const words = feature.above === false ? "No more than chance." : directions(feature, target);
    return make("div", { className: "line" },
      make("div", { className: "name" }, feature.name), track, make("div", { className: "soft" }, words));
  }));
  byId("legend").textContent = `A bar is how far the column moves a row on average${data.numeric ? "" : ", in percentage points"}`
    + (data.classes.length > 2 ? ", over all classes." : ".")
    + (data.features[0].above === null ? "" : " The black mark is about how far chance alone could get.");

  const strongest = Math.max(...data.features.flatMap((feature) => feature.means[target].map(Math.abs))) || 1;
  byId("heatmap").replaceChildren(...data.features.map((feature) => make("div", { className: "line" },
    make("div", { className: "name" }, feature.name),
    make("div", { className: "strip" }, ...feature.means[target].map((mean, i) => {
      const strength = 0.06 + (0.69 * Math.abs(mean)) / strongest;
      const background = `rgb(${mean < 0 ? "0 114 178" : "213 94 0"} / ${strength})`;
      const share = feature.shares[i] < 0.005 ? "<1%" : `${Math.round(100 * feature.shares[i])}%`;
      return make("div", { className: "cell", style: { flex: `${1000 * feature.shares[i]} 1 5rem`, background, color: "#000" } },
        make("b", {}, feature.labels[i]), `${push(mean)} · ${share}`);
    })))));
}

function showRow(row, line) {
  document.querySelector("#rows .chosen")?.classList.remove("chosen");
  line.classList.add("chosen");
  const steps = row.pushes.map((value, i) => [`${row.features[i]}: ${row.values[i]}`, value, value < 0 ? "down" : "up"]);
  if (row.residual !== null) steps.push(["unexplained", row.residual, "grey"]);
  const ends = steps.reduce((sums, [, value]) => [...sums, sums.at(-1) + value], [row.base]);
  const low = Math.min(...ends), span = Math.max(...ends) - low;
  const bar = (name, from, to, text, look) => make("div", { className: "line" }, make("div", { className: "name" }, name),
    make("div", { className: "track" },
      make("div", { style: { left: percent(Math.min(from, to) - low, span), width: percent(Math.abs(to - from), span), minWidth: "2px", background: look } }),
      make("span", { style: { left: percent(Math.max(from, to) - low, span) } }, text)));
  const total = (name, value) => bar(make("b", {}, name), value, value, level(value), "#222");
  const bars = steps.map(([name, value, colour], i) => bar(name, ends[i], ends[i + 1], push(value), `var(--${colour})`));
  bars.splice(row.pushes.length, 0, total("expected for such a row", ends[row.pushes.length]));
  byId("detail").replaceChildren(
    make("h3", {}, `${data.real ? "Row " : ""}${row.id}: ${data.classes[row.target]}`),
    make("p", {}, row.sentence),
    total("overall", row.base), ...bars, row.residual === null ? "" : total("actual", ends.at(-1)),
    make("p", { className: "soft" }, `Support: ${row.support.toLocaleString("en")} fitted ${row.support === 1 ? "row has" : "rows have"} exactly these values.`),
    row.reliability === null ? "" : make("p", { className: "soft" },
      `Reliability: ${row.reliability.toFixed(2)}, where 1 means that these columns account for the row's outcome in full.`));
}

function setUpRows() {
  const names = data.features.map((feature) => feature.name);
  const cells = data.rows.map((row) => [data.classes[row.target], ...names.map((name) => row.values[row.features.indexOf(name)])]);
  const lines = fillTable("rows", [...(data.real ? ["id", "outcome"] : ["example", "expected"]), ...names],
    data.rows.map((row, i) => [make("button", { type: "button" }, row.id), ...cells[i]]));
  lines.forEach((line, i) => line.addEventListener("click", () => showRow(data.rows[i], line)));
  byId("rows").addEventListener("keydown", (event) => {
    const visible = lines.filter((line) => !line.hidden);
    const next = visible[visible.indexOf(event.target.closest("tr")) + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] ?? NaN)];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button").focus();
    next.click();
  });
  const search = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    lines.forEach((line, i) => {
      const text = [data.rows[i].id, ...cells[i]].join(" ").toLowerCase();
      line.hidden = !words.every((word) => text.includes(word));
    });
    byId("count").textContent = `${lines.filter((line) => !line.hidden).length} of ${lines.length} rows`;
  };
  byId("search").addEventListener("input", search);
  search();
  byId("single").hidden = !lines.length;
  byId("real").hidden = !data.real || !lines.length;
  byId("anonymous").hidden = data.real;
  byId("search").placeholder = data.real ? "an id or a value" : "a value";
  lines[0]?.click();
}

document.title = byId("title").textContent = `What drives ${data.title}?`;
byId("class").append(...data.classes.map((name, i) => make("option", { value: i, selected: i === data.usual }, name)));
byId("class").addEventListener("change", (event) => showOverall(Number(event.target.value)));
byId("switch").hidden = data.classes.length < 2;
showOverall(data.usual);
setUpRows();
fillTable("columns", ["column", "role", "action", "detail"], data.columns);
fillTable("settings", [], data.settings);
if (data.study) {
  byId("study").hidden = false;
  byId("verdict").textContent = data.study.verdict;
  fillTable("methods", data.study.heads, data.study.lines);
  byId("notes").append(...data.study.notes.map((note) => make("p", {}, note)));
}
