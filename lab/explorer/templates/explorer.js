"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const NOTCHES = data.hsic.length - 1;
// By 2 * truth + mask: background, false lesion, missed lesion, found lesion.
const COLOURS = [[244, 245, 247], [217, 115, 13], [150, 156, 165], [37, 99, 168]];
const FRAME_MS = 40;

/** Clears an SVG, draws axes from 0 to the given limits, and returns functions that draw in those units. */
function chart(svg, xMax, yMax, xLabel, yLabel) {
  const [width, height, left, bottom, top] = [440, 270, 40, 40, 26];
  const x = (value) => left + (value / xMax) * (width - left - 16);
  const y = (value) => height - bottom - (value / yMax) * (height - bottom - top);
  const add = (tag, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  };
  const path = (points) => points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const line = (points, kind = "") => add("polyline", { points: path(points), class: kind });
  const label = (a, b, text, anchor) => add("text", { x: a, y: b, "text-anchor": anchor }, text);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  line([[0, yMax], [0, 0], [xMax, 0]]);
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    label(x(share * xMax), y(0) + 16, share * xMax, "middle");
    label(left - 6, y(share * yMax) + 4, share * yMax, "end");
  }
  label(x(xMax / 2), height - 4, xLabel, "middle");
  label(0, 12, yLabel, "start");
  return {
    line,
    area: (points) => add("polygon", { points: path(points) }),
    dot: (a, b) => add("circle", { cx: x(a), cy: y(b), r: 6 }),
    guide(level, text, above = true) {
      line([[0, level], [xMax, level]], "guide");
      label(x(xMax), y(level) + (above ? -4 : 14), text, "end");
    },
  };
}

function showPixel() {
  const cases = data.pixel[$("t").value - 1];
  const best = cases[$("constraint").value];
  const plot = chart($("band"), 1, 1, "s", "the annotator's false-positive rate");
  for (const [low, high] of [cases.none.band, best.band]) {
    const fits = [...low.keys()].filter((i) => low[i] <= high[i]);
    const edge = (values) => fits.map((i) => [(i + 1) / low.length, values[i]]);
    plot.area([...edge(low), ...edge(high).reverse()]);
  }
  if (best.unique) plot.dot(best.s, best.fpr);
  else plot.line([[0, best.fpr], [1, best.fpr]], "mark");
  const place = !best.unique ? "at any s" : best.attained ? `at s = ${best.s.toFixed(2)}` : "as s approaches 0";
  $("t-value").value = best.t.toFixed(2);
  $("pixel-result").textContent = `Lowest trace ${best.trace.toFixed(2)}, ${place}`;
  $("pixel-meaning").textContent = best.meaning;
}

/** Paints pixel i from its chance of being a lesion. The more it is in doubt, the paler it is. */
function paint(canvas, truth, chance) {
  canvas.width = canvas.height = data.side;
  const image = new ImageData(data.side, data.side);
  for (let i = 0; i < truth.length; i++) {
    const p = chance(i);
    const strength = 0.35 + 1.3 * Math.abs(p - 0.5);
    const colour = COLOURS[2 * truth[i] + (p > 0.5)].map((c, k) => COLOURS[0][k] + strength * (c - COLOURS[0][k]));
    image.data.set([...colour, 255], 4 * i);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

async function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const canvases = document.querySelectorAll("canvas");
const chosenRun = () => data.runs.find(
  (run) => run.preset === $("preset").value && run.start === $("start").value && run.summary.lam === +$("lam").value,
);
let shown = null;
let timer = null;

async function chooseRun() {
  const run = chosenRun();
  const frames = await inflate(run.frames);
  if (run !== chosenRun()) return; // another was chosen meanwhile
  const scene = data.scenes[run.preset];
  scene.masks.forEach((mask, place) => paint(canvases[place], scene.masks[0], (i) => +mask[i]));
  $("step").max = run.steps.length - 1;
  if (!shown) $("step").value = run.steps.indexOf(run.summary.peak_step);
  shown = { run, scene, frames };
  showStep();
}

function showStep() {
  if (!shown) return;
  const { run, scene, frames } = shown;
  const at = +$("step").value;
  const chance = [];
  scene.order.forEach((pixel, i) => (chance[pixel] = (frames[at * scene.order.length + i] + 0.5) / data.levels));
  paint(canvases[canvases.length - 1], scene.masks[0], (i) => chance[i]);

  const curve = (id, top, name) => {
    const plot = chart($(id), run.steps.at(-1), top, "step", name);
    plot.line(run.steps.map((step, i) => [step, run[id][i]]), "curve");
    plot.dot(run.steps[at], run[id][at]);
    return plot;
  };
  const dice = curve("dice", 1, "Dice against the truth");
  dice.guide(run.summary.weighted_dice, `weighted vote ${run.summary.weighted_dice.toFixed(3)}`);
  dice.guide(run.summary.majority_dice, `majority vote ${run.summary.majority_dice.toFixed(3)}`, false);
  curve("trace", 2 * scene.rates.length, "sum of the traces").guide(scene.trace, "true");

  $("step-value").value = run.steps[at];
  const failure = run.failures[at] && at > 0 ? `: the run has ${run.failures[at]}` : "";
  $("toy-result").textContent = `Dice ${run.dice[at].toFixed(3)} at step ${run.steps[at]}${failure}`;
  $("rates").replaceChildren();
  scene.rates.forEach((planted, place) => {
    const row = $("rates").insertRow();
    const rates = [...planted, ...run.rates[at][place]].map((rate) => rate.toFixed(2));
    for (const text of [place + 1, ...rates]) row.insertCell().textContent = text;
  });
}

function togglePlay() {
  const step = $("step");
  if (!timer && step.value === step.max) step.value = 0;
  timer = timer ? clearInterval(timer) : setInterval(() => {
    step.stepUp();
    showStep();
    if (step.value === step.max) togglePlay();
  }, FRAME_MS);
  $("play").textContent = timer ? "Pause" : "Play";
}

function showHsic() {
  for (const id of ["fpr", "fnr", "prevalence"]) $(`${id}-value`).value = ($(id).value / NOTCHES).toFixed(2);
  const [trace, hsic] = data.hsic[$("fpr").value][$("fnr").value][$("prevalence").value];
  [$("trace-value").value, $("trace-meter").value] = [trace.toFixed(2), trace];
  [$("hsic-value").value, $("hsic-meter").value] = [hsic.toFixed(4), hsic];
}

function swap() {
  for (const id of ["fpr", "fnr"]) $(id).value = NOTCHES - $(id).value;
  showHsic();
}

for (const [show, ids] of [
  [showPixel, ["t", "constraint"]],
  [chooseRun, ["preset", "lam", "start"]],
  [showStep, ["step"]],
  [showHsic, ["fpr", "fnr", "prevalence"]],
]) {
  for (const id of ids) $(id).addEventListener("input", show);
  show();
}
$("play").addEventListener("click", togglePlay);
$("swap").addEventListener("click", swap);
