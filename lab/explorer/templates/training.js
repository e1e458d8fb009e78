// Part 2. The runs were trained beforehand, and a record is their state at one of the steps that were kept.
// By 2 * truth + mask: background, false mark, lesion missed, lesion found.
const COLOURS = [[244, 245, 247], [217, 115, 13], [110, 117, 127], [37, 99, 168]];
const FRAME_MS = 40;
const HISTORY_EVERY = 250; // steps between the rows of a long run's table
const canvases = [...document.querySelectorAll("canvas")];

const chosenRun = () => data.runs.find(
  (run) => run.preset === $("preset").value && run.start === $("start").value && run.lam === numberIn("lam"),
);
const chosenRecord = () => numberIn("step") / Number($("step").step);

/** Paints each pixel from its chance of being lesion. The more it is in doubt, the paler it is. */
function paint(canvas, truth, chances) {
  canvas.width = canvas.height = data.side;
  const image = new ImageData(data.side, data.side);
  const counts = [0, 0, 0, 0];
  chances.forEach((chance, i) => {
    const kind = 2 * truth[i] + (chance > 0.5);
    const strength = 0.35 + 1.3 * Math.abs(chance - 0.5);
    image.data.set([...COLOURS[kind].map((c, k) => COLOURS[0][k] + strength * (c - COLOURS[0][k])), 255], 4 * i);
    counts[kind] += 1;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const [, wrong, missed, found] = counts;
  const dice = fixed((2 * found) / (2 * found + wrong + missed), 3);
  const description = `${found} lesion pixels found, ${missed} missed, ${wrong} false marks. Dice ${dice}.`;
  canvas.setAttribute("aria-label", `${canvas.dataset.name}: ${description}`);
}

async function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

let opened = null; // the run on show, and the promise of its frames

/** Shows what does not change from step to step. */
function openRun(run, scene) {
  opened = { run, frames: inflate(run.frames) };
  scene.masks.forEach((mask, place) => paint(canvases[place], scene.masks[0], Array.from(mask, Number)));
  const last = run.steps.at(-1);
  const isListed = (step) => last < 4 * HISTORY_EVERY || step % HISTORY_EVERY === 0 || step === last;
  const row = (step, at) => [
    commas(step),
    fixed(run.dice[at], 3),
    fixed(run.trace[at]),
    run.annotators[at].map(([, , trace]) => fixed(trace)).join(", "),
  ];
  showRows("history", run.steps.map(row).filter((_, at) => isListed(run.steps[at])));
  $("history-caption").textContent = `Preset ${run.preset}, λ = ${run.lam}, ${$("start").selectedOptions[0].text} start`;
}

async function paintModel(run, scene) {
  const canvas = canvases.at(-1);
  canvas.setAttribute("aria-busy", "true");
  const frames = await opened.frames;
  if (run !== opened.run) return; // another run was chosen meanwhile, and paints itself
  const first = chosenRecord() * scene.order.length;
  const chances = [];
  scene.order.forEach((pixel, i) => (chances[pixel] = (frames[first + i] + 0.5) / data.levels));
  paint(canvas, scene.masks[0], chances);
  canvas.setAttribute("aria-busy", "false");
}

/** Draws run.dice or run.trace by step. A guide is a level to compare with: [height, name, kind]. */
function drawCurve(run, at, key, yAxis, places, guides) {
  const [values, last] = [run[key], run.steps.at(-1)];
  const print = (value) => fixed(value, places);
  const named = guides.map(([height, name, kind]) => [height, `${name} ${print(height)}`, kind]);
  const highest = Math.max(...values);
  const description =
    `${yAxis.label} by step. It starts at ${print(values[0])}, first reaches its highest, ${print(highest)}, at step ` +
    `${commas(run.steps[values.indexOf(highest)])}, and ends at ${print(values.at(-1))}. At step ` +
    `${commas(run.steps[at])} it is ${print(values[at])}. To compare: ${named.map(([, text]) => text).join(", ")}.`;
  const ticks = last % 2 ? [0, last] : [0, last / 2, last];
  const chart = new Chart($(key), { label: "training step", ticks }, yAxis, description, 104);
  const top = yAxis.ticks.at(-1);
  if (run.start === "warmup") {
    const end = Math.min(data.warmupSteps, last);
    chart.area([[0, 0], [end, 0], [end, top], [0, top]], "warmup");
    chart.text(chart.left, chart.top - 6, "warm-up", "start");
  }
  for (const [height, , kind] of guides) chart.line([[0, height], [last, height]], kind);
  chart.line(run.steps.map((step, i) => [step, values[i]]), "curve");
  chart.labelEnds([...named, [values.at(-1), "model", "curve"]]);
  chart.dot([run.steps[at], values[at]], "now");
}

function showTraining() {
  const [run, at] = [chosenRun(), chosenRecord()];
  const scene = data.scenes[run.preset];
  if (run !== opened?.run) openRun(run, scene);
  paintModel(run, scene);

  const step = commas(run.steps[at]);
  showValue("step", step, `step ${step} of ${commas(run.steps.at(-1))}`);
  const failure = run.failures[at] && ` The run has ${run.failures[at]}.`;
  const numbers = `Dice ${fixed(run.dice[at], 3)}, sum of traces ${fixed(run.trace[at])}`;
  setText($("toy-result"), `Step ${step}: ${numbers}.${failure}`);
  showRows("rates", [
    ...scene.annotators.map((own, i) => [i + 1, ...[...run.annotators[at][i], ...own].map((value) => fixed(value))]),
    ["Sum", "", "", fixed(run.trace[at]), "", "", fixed(scene.trace)],
  ]);

  drawCurve(run, at, "dice", { label: "Dice", ticks: [0, 0.5, 1] }, 3, [
    [run.summary.weighted_dice, "weighted", "weighted"],
    [run.summary.majority_dice, "majority", "guide"],
  ]);
  drawCurve(run, at, "trace", { label: "Sum of traces", ticks: [0, 3, 6] }, 2, [[scene.trace, "true sum", "guide"]]);
}

let player = null;

function pause() {
  clearInterval(player);
  player = null;
  $("play").textContent = "Play";
  $("toy-result").setAttribute("aria-live", "polite");
}

function togglePlay() {
  if (player) return pause();
  const step = $("step");
  if (step.value === step.max) step.value = 0;
  $("play").textContent = "Pause";
  $("toy-result").setAttribute("aria-live", "off"); // a screen reader could not keep up
  player = setInterval(() => {
    step.stepUp();
    if (step.value === step.max) pause();
    update($("training"));
  }, FRAME_MS);
}
