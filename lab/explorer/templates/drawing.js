// What the three experiments share: numbers as text, tables, and charts.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const numberIn = (id) => Number($(id).value);
const commas = (value) => value.toLocaleString("en");

/** With a true minus sign, and none before a number that rounds to 0. */
function fixed(value, places = 2) {
  const size = Math.abs(value).toFixed(places);
  return value < 0 && Number(size) > 0 ? `−${size}` : size;
}

/** Shows a slider's value beside it, and gives it to screen readers. */
function showValue(id, text = fixed(numberIn(id)), spoken = text) {
  $(`${id}-value`).textContent = text;
  $(id).setAttribute("aria-valuetext", spoken);
}

/** Leaves a text that is unchanged alone, so that a screen reader does not announce it again. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const confusionMatrix = (fpr, fnr) => [[1 - fpr, fnr], [fpr, 1 - fnr]];

/** Without a matrix, the cells get dashes. */
function showMatrix(id, matrix, places = 2) {
  $(id).querySelectorAll("td").forEach((cell, i) => setText(cell, matrix ? fixed(matrix.flat()[i], places) : "–"));
}

function showRows(id, rows) {
  $(id).replaceChildren();
  for (const [heading, ...cells] of rows) {
    const row = $(id).insertRow();
    row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: heading }));
    for (const text of cells) row.insertCell().textContent = text;
  }
}

const LINE_HEIGHT = 13; // of a chart's text, in pixels
const LETTER_WIDTH = 6.6; // a generous mean, since measuring each label would lay the page out again

/**
 * Clears an SVG and draws its axes. An axis is {label, ticks}, and runs from its first tick to its last.
 * One unit of the SVG is one pixel of the screen, so that text has the same size on a phone as on a laptop.
 */
class Chart {
  constructor(svg, xAxis, yAxis, description, rightMargin = 12) {
    Object.assign(this, { svg, xAxis, yAxis, taken: [] });
    const { width, height } = svg.getBoundingClientRect();
    Object.assign(this, { left: 50, right: width - rightMargin, top: 16, bottom: height - 33 });
    svg.replaceChildren();
    svg.setAttribute("aria-label", description);
    this.add("path", { d: `M${this.left},${this.top}V${this.bottom}H${this.right}`, class: "axis" });
    for (const tick of xAxis.ticks) this.text(this.x(tick), this.bottom + 16, commas(tick).replace("-", "−"));
    for (const tick of yAxis.ticks) this.text(this.left - 7, this.y(tick) + 4, commas(tick), "end");
    this.text((this.left + this.right) / 2, height - 3, xAxis.label, "middle", "title");
    const middle = (this.top + this.bottom) / 2;
    this.text(11, middle, yAxis.label, "middle", "title").setAttribute("transform", `rotate(-90 11 ${middle})`);
  }

  x(value) {
    const { ticks } = this.xAxis;
    return this.left + ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (this.right - this.left);
  }

  y(value) {
    const { ticks } = this.yAxis;
    return this.bottom - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (this.bottom - this.top);
  }

  add(tag, attributes) {
    const element = this.svg.appendChild(document.createElementNS(this.svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  /** At a place in pixels. Lines, areas, dots and their labels take places in the axes' units. */
  text(x, y, textContent, anchor = "middle", kind = "") {
    return Object.assign(this.add("text", { x, y, "text-anchor": anchor, class: kind }), { textContent });
  }

  line(points, kind, tag = "polyline") {
    return this.add(tag, { points: points.map(([x, y]) => `${this.x(x)},${this.y(y)}`).join(" "), class: kind });
  }

  area(points, kind) {
    return this.line(points, kind, "polygon");
  }

  dot([x, y], kind, r = 5) {
    const [cx, cy] = [this.x(x), this.y(y)];
    this.taken.push({ left: cx - r, right: cx + r, top: cy - r, bottom: cy + r });
    return this.add("circle", { cx, cy, r, class: kind });
  }

  /** Takes a text's place, given its centre in pixels, if it is inside the axes and covers no other text or dot. */
  claim(x, y, text) {
    const half = (text.length * LETTER_WIDTH) / 2;
    const box = { left: x - half, right: x + half, top: y - 8, bottom: y + 8 };
    const covers = (it) => box.left < it.right && it.left < box.right && box.top < it.bottom && it.top < box.bottom;
    const inside = box.left > this.left && box.right < this.right + 12 && box.top >= 0 && box.bottom < this.bottom + 2;
    if (!inside || this.taken.some(covers)) return false;
    this.taken.push(box);
    return true;
  }

  /** Names a dot, on the first side of it that has room. */
  labelBeside([x, y], text, kind) {
    const across = (text.length * LETTER_WIDTH) / 2 + 11;
    const sides = [-17, 17, 0, -34, 34].flatMap((down) => [[across, down], [-across, down], [0, down]]);
    const centres = sides.map(([right, down]) => [this.x(x) + right, this.y(y) + down]);
    const centre = centres.find((place) => this.claim(...place, text)) ?? centres[0];
    this.text(centre[0], centre[1] + 4, text, "middle", kind);
  }

  /** Writes on a line, at the first of its points that has room. Where none has, the label is left out. */
  labelOn(points, text, kind) {
    const centre = points.map(([x, y]) => [this.x(x), this.y(y)]).find((place) => this.claim(...place, text));
    if (centre) this.text(centre[0], centre[1] + 4, text, "middle", kind);
  }

  /** Names lines in the right margin, from [height, text, kind] of each, and moves close names apart. */
  labelEnds(ends) {
    let above = -Infinity;
    for (const [height, text, kind] of [...ends].sort((one, other) => other[0] - one[0])) {
      above = Math.max(this.y(height), above + LINE_HEIGHT + 1);
      this.text(this.right + 8, above + 2, text, "start", kind);
    }
  }
}
