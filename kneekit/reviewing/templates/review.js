"use strict";
// Users' text reaches the page only through textContent, so it is never read as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const cells = data.cells;
const pictureBlocks = new Map([...document.querySelectorAll("script[data-study]")].map((s) => [s.dataset.study, s]));
const definitions = new Map(data.definitions);
const LABELS = { yes: "1", no: "0" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The answers, kept in the browser's storage. It holds no report, study or score.

let state = { answers: cells.map((cell) => cell.given), history: [], place: 0, reviewer: "" };
state.place = Math.max(state.answers.indexOf(null), 0);
let isStored = true;
let isExported = true;

function load() {
  try {
    const stored = JSON.parse(localStorage.getItem(data.storageKey));
    if (stored?.answers?.length === cells.length) state = stored;
  } catch {
    isStored = false;
  }
  byId("reviewer").value = state.reviewer;
}

function save() {
  try {
    localStorage.setItem(data.storageKey, JSON.stringify(state));
    isStored = true;
  } catch {
    isStored = false;
  }
  byId("unsaved").hidden = isStored;
}

function nextUnanswered() {
  const later = state.answers.indexOf(null, state.place + 1);
  const place = later >= 0 ? later : state.answers.indexOf(null);
  return place >= 0 ? place : state.place;
}

function setAnswer(answer) {
  const earlier = state.answers[state.place];
  if (!answer && !earlier) return;
  state.history.push([state.place, earlier]);
  state.answers[state.place] = answer && { answer, reviewer: state.reviewer };
  isExported = false;
  byId("last").textContent = `Cell ${state.place + 1}, ${cells[state.place].finding}: ${answer ?? "cleared"}`;
  goTo(answer ? nextUnanswered() : state.place);
}

function undo() {
  if (!state.history.length) return;
  const [place, earlier] = state.history.pop();
  state.answers[place] = earlier;
  isExported = false;
  byId("last").textContent = `Cell ${place + 1}: undone`;
  goTo(place);
}

function goTo(place) {
  state.place = Math.min(Math.max(place, 0), cells.length - 1);
  save();
  showCell();
}

// The cell

function showCell() {
  const cell = cells[state.place];
  const answered = state.answers.filter(Boolean).length;
  byId("progress").value = answered;
  byId("count").textContent = `${answered} of ${cells.length} answered`;
  byId("finished").hidden = answered < cells.length;
  byId("asked").textContent = cell.question;
  byId("definition").textContent = definitions.has(cell.finding) ? `Yes means: ${definitions.get(cell.finding)}` : "";
  byId("finding").textContent = cell.finding;
  byId("place").textContent = `Cell ${state.place + 1}`;
  byId("study").textContent = cell.study;
  byId("undo").disabled = !state.history.length;
  for (const button of document.querySelectorAll("[data-answer]")) {
    button.setAttribute("aria-pressed", button.dataset.answer === state.answers[state.place]?.answer);
  }
  byId("scores")?.replaceChildren(...cell.scores.map(scoreRow));
  showReport(cell.report);
  if (data.hasSlices) showStudy(cell);
}

function scoreRow([name, words, score]) {
  const bar = score === null ? "" : element("progress", { value: score, ariaHidden: "true" });
  return element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, words), element("td", {}, bar));
}

function showReport(passages) {
  const pieces = passages.map(([text, mark]) => {
    if (!mark) return text;
    const marked = element("mark", {}, text);
    marked.dataset.state = mark;
    return marked;
  });
  const report = byId("report");
  report.replaceChildren(...(pieces.length ? pieces : [element("i", {}, "This study has no report.")]));
  report.scrollTop = (report.querySelector("mark")?.offsetTop ?? 0) - report.clientHeight / 3;
}

// The slices. Only the study on show is parsed, so a page of hundreds stays quick.

const view = { study: null, pictures: null, series: 0, slices: [] };

function showStudy(cell) {
  if (view.study !== cell.study) {
    const block = pictureBlocks.get(cell.study);
    view.study = cell.study;
    view.pictures = block ? JSON.parse(block.textContent) : { warnings: [], series: [] };
    view.slices = view.pictures.series.map((series) => series.slices.length >> 1);
    byId("series").replaceChildren(...view.pictures.series.map(seriesButton));
    byId("warnings").textContent = view.pictures.warnings.join("; ");
    byId("warnings").hidden = !view.pictures.warnings.length;
  }
  view.series = Math.max(view.pictures.series.findIndex((series) => series.plane === cell.plane), 0);
  showSlice();
}

function seriesButton(series, place) {
  return element("button", { onclick: () => chooseSeries(place) }, element("kbd", {}, place + 1), " ", series.name);
}

function chooseSeries(place) {
  if (!view.pictures?.series[place]) return;
  view.series = place;
  showSlice();
}

function chooseSlice(slice) {
  const series = view.pictures?.series[view.series];
  if (!series) return;
  view.slices[view.series] = Math.min(Math.max(slice, 0), series.slices.length - 1);
  showSlice();
}

const moveSlice = (step) => chooseSlice(view.slices[view.series] + step);

function showSlice() {
  const series = view.pictures.series[view.series];
  const slice = view.slices[view.series];
  document.querySelectorAll(".edge").forEach((edge, place) => (edge.textContent = series?.edges[place] ?? ""));
  [...byId("series").children].forEach((button, place) => button.setAttribute("aria-pressed", place === view.series));
  byId("slider").hidden = !series;
  if (!series) {
    byId("picture").replaceChildren("This study is not in the cache.");
    byId("caption").textContent = "";
    return;
  }
  const count = series.slices.length;
  const scanned = series.scanned > count ? ` (${series.scanned} scanned)` : "";
  const caption = `${view.pictures.knee} · ${series.plane} · slice ${slice + 1} of ${count}${scanned}, ${series.order}`;
  const src = `data:image/jpeg;base64,${series.slices[slice]}`;
  byId("picture").replaceChildren(element("img", { src, alt: caption, decoding: "sync" }));
  byId("caption").textContent = caption;
  Object.assign(byId("slider"), { max: count - 1, value: slice });
}

// The exports

function csvCell(text) {
  const inert = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text; // a spreadsheet would run it as a formula
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function download(kind, rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" })); // the mark tells Excel it is UTF-8
  const name = `${data.name}-${kind}.csv`;
  element("a", { href, download: name }).click();
  isExported = true;
  byId("last").textContent = `Exported as ${name}`;
}

function exportAnswers() {
  const isWorklist = data.worklistColumns.length > 0; // it goes back whole, with 1, 0 or a blank as each label
  const header = [data.idColumn, "finding", ...(isWorklist ? ["label", ...data.worklistColumns] : []), "answer", "reviewer"];
  const rows = cells.flatMap((cell, place) => {
    const given = state.answers[place];
    const worklist = isWorklist ? [LABELS[given?.answer] ?? "", ...cell.worklist] : [];
    const answer = given ? [given.answer, given.reviewer || state.reviewer] : ["", ""];
    return given || isWorklist ? [[cell.study, cell.finding, ...worklist, ...answer]] : [];
  });
  download(isWorklist ? "worklist" : "corrections", [header, ...rows]);
}

function exportTruth() {
  const findings = [...new Set(cells.map((cell) => cell.finding))];
  const rows = new Map();
  cells.forEach((cell, place) => {
    const label = LABELS[state.answers[place]?.answer];
    if (!label) return;
    if (!rows.has(cell.study)) rows.set(cell.study, [cell.study, ...findings.map(() => "")]);
    rows.get(cell.study)[findings.indexOf(cell.finding) + 1] = label;
  });
  download("truth", [[data.idColumn, ...findings], ...rows.values()]);
}

// The keys and the buttons

const scrollReport = (pages) => byId("report").scrollBy(0, pages * 0.8 * byId("report").clientHeight);
const KEYS = {
  y: () => setAnswer("yes"),
  n: () => setAnswer("no"),
  u: () => setAnswer("unsure"),
  delete: () => setAnswer(null),
  z: undo,
  backspace: undo,
  g: () => goTo(nextUnanswered()),
  e: exportAnswers,
  t: () => byId("export-truth")?.click(),
  r: () => byId("reviewer").focus(),
  s: () => chooseSeries((view.series + 1) % view.slices.length),
};
const REPEATING_KEYS = {
  arrowleft: () => goTo(state.place - 1),
  arrowright: () => goTo(state.place + 1),
  arrowup: () => moveSlice(-1),
  arrowdown: () => moveSlice(1),
  pageup: () => scrollReport(-1),
  pagedown: () => scrollReport(1),
};

function keyName(event) {
  // On a Greek or Cyrillic keyboard, a letter counts by its place.
  const isOtherAlphabet = /^[^\x00-\x7f]$/.test(event.key) && event.code.startsWith("Key");
  return (isOtherAlphabet ? event.code.slice(3) : event.key).toLowerCase();
}

document.addEventListener("keydown", (event) => {
  const key = keyName(event);
  if (event.target === byId("reviewer")) {
    if (key === "enter" || key === "escape") event.target.blur();
    return;
  }
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  const action = /^[1-9]$/.test(key) ? () => chooseSeries(key - 1) : (KEYS[key] ?? REPEATING_KEYS[key]);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key in REPEATING_KEYS) action(); // a key that is held down must not answer unseen cells
});

for (const button of document.querySelectorAll("[data-answer]")) {
  button.addEventListener("click", () => setAnswer(button.dataset.answer));
}
byId("previous").addEventListener("click", REPEATING_KEYS.arrowleft);
byId("next").addEventListener("click", REPEATING_KEYS.arrowright);
byId("undo").addEventListener("click", undo);
byId("export").addEventListener("click", exportAnswers);
byId("export-truth")?.addEventListener("click", exportTruth);
byId("slider").addEventListener("input", (event) => chooseSlice(Number(event.target.value)));
byId("frame").addEventListener("wheel", (event) => {
  event.preventDefault();
  moveSlice(Math.sign(event.deltaY));
}, { passive: false });
byId("reviewer").addEventListener("input", (event) => {
  state.reviewer = event.target.value.trim();
  save();
});
// After a click, the space bar must not press that button again for the next cell.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
// The same page in another tab would otherwise overwrite this one's answers.
window.addEventListener("storage", (event) => {
  if (event.key !== data.storageKey) return;
  load();
  showCell();
});
window.addEventListener("beforeunload", (event) => {
  if (!isStored && !isExported) event.preventDefault();
});

load();
goTo(state.place);
