// Part 1. The model says "lesion" with probability s, and gives the annotator the rates b (fpr) and a (fnr).
const ROUNDING = 1e-9;
const TRACE_LEVELS = [1, 1.5, 0.5, 1.25, 0.75, 1.75, 0.25]; // the first get their labels first
const BAND_POINTS = 400;
const RULE_NAMES = { none: "no constraint", row: "row dominance", column: "column dominance" };

const fittingFnr = (t, s, fpr) => 1 - (t - (1 - s) * fpr) / s;
const traceOnBand = (t, s, fpr) => 1 + (t - fpr) / s;

/** The lowest and highest b of a perfect fit that the constraint allows. Where there is none, lowest > highest. */
function band(t, s, constraint) {
  const mostFnr = constraint === "column" ? 0.5 : 1;
  const mostFpr = { none: 1, row: t, column: 0.5 }[constraint];
  const slack = t - s * (1 - mostFnr);
  if (s >= 1) return [0, slack >= 0 ? mostFpr : -1];
  return [Math.max((t - s) / (1 - s), 0), Math.min(Math.max(slack / (1 - s), -1), mostFpr)];
}

function fits(t, s, fpr, constraint) {
  const [low, high] = band(t, s, constraint);
  return low - ROUNDING <= fpr && fpr <= high + ROUNDING;
}

function bandOutline(t, constraint) {
  const slices = Array.from({ length: BAND_POINTS + 1 }, (_, i) => i / BAND_POINTS)
    .map((s) => [s, ...band(t, s, constraint)])
    .filter(([, low, high]) => low <= high + ROUNDING);
  return [...slices.map(([s, low]) => [s, low]), ...slices.map(([s, , high]) => [s, high]).reverse()];
}

/** Points of the line on which the trace has this level, from s = 0 to the edge of the chart. */
function levelSet(t, level) {
  const slope = 1 - level;
  const end = Math.min(1, (slope > 0 ? 1 - t : t) / Math.abs(slope));
  return Array.from({ length: 21 }, (_, i) => (end * i) / 20).map((s) => [s, t + slope * s]);
}

function ownVerdict(t, s, fpr, constraint) {
  if (!fits(t, s, fpr, "none")) return `No fit: it would need a = ${fixed(fittingFnr(t, s, fpr), 3)}`;
  const trace = `Trace ${fixed(traceOnBand(t, s, fpr))}`;
  return fits(t, s, fpr, constraint) ? `${trace}, a perfect fit` : `${trace}, but breaks ${RULE_NAMES[constraint]}`;
}

let bandChart = null;

function showPixel() {
  const [t, s, fpr] = ["t", "s", "b"].map(numberIn);
  const constraint = $("constraint").value;
  const best = data.minima.find((each) => each.t === t && each.constraint === constraint);
  const place = !best.unique ? "at any s" : best.attained ? `at s = ${fixed(best.s)}` : "as s approaches 0";
  const lowest = `Lowest trace ${fixed(best.trace)}, ${place}`;
  const verdict = ownVerdict(t, s, fpr, constraint);

  for (const id of ["t", "s", "b"]) showValue(id);
  showMatrix("lowest-matrix", confusionMatrix(best.fpr, best.fnr));
  showMatrix("own-matrix", fits(t, s, fpr, "none") && confusionMatrix(fpr, fittingFnr(t, s, fpr)));
  setText($("pixel-result"), lowest);
  setText($("own-result"), verdict);
  setText($("pixel-meaning"), `What the lowest trace means: ${best.meaning}`);

  const ticks = [0, 0.25, 0.5, 0.75, 1];
  const chart = new Chart(
    $("band"),
    { label: "s, the model's probability of lesion", ticks },
    { label: "b, false-positive rate", ticks },
    `The perfect fits by s and b, for t = ${fixed(t)} and ${RULE_NAMES[constraint]}. Lines of equal trace fan out ` +
      `from s = 0, b = ${fixed(t)}, and higher lines have lower traces. ${lowest}, with b = ${fixed(best.fpr)}. ` +
      `Your point is s = ${fixed(s)}, b = ${fixed(fpr)}. ${verdict}.`,
  );
  chart.area(bandOutline(t, "none"), "ruled-out");
  chart.area(bandOutline(t, constraint), "allowed");
  for (const level of TRACE_LEVELS) chart.line(levelSet(t, level), "level").dataset.trace = level;
  if (!best.unique) chart.line(levelSet(t, 1), "marked");
  chart.dot([0, t], "origin", 3);
  if (best.unique) chart.dot([best.s, best.fpr], "now", 6);
  chart.dot([s, fpr], "own", 9);
  chart.labelBeside([best.unique ? best.s : 0.2, best.fpr], "lowest trace", "marked");
  chart.labelBeside([s, fpr], "your point", "own");
  for (const level of TRACE_LEVELS) {
    const insideBand = levelSet(t, level).slice(3, -1).filter(([x, y]) => fits(t, x, y, "none"));
    chart.labelOn(insideBand.reverse(), `tr ${level}`, "level");
  }
  bandChart = chart;
}

/** Moves the reader's own point to a click. The sliders round it, and keep it inside the chart. */
function movePoint(event) {
  const box = $("band").getBoundingClientRect();
  const { left, right, top, bottom } = bandChart;
  $("s").value = (event.clientX - box.left - left) / (right - left);
  $("b").value = (bottom - (event.clientY - box.top)) / (bottom - top);
}
