// Part 3. A column of each matrix is a truth, and a row is a label.
function dependence(fpr, fnr, prevalence) {
  const matrix = confusionMatrix(fpr, fnr);
  const shares = [1 - prevalence, prevalence];
  const covariance = matrix.map((row) => {
    const written = row[0] * shares[0] + row[1] * shares[1];
    return row.map((entry, truth) => (entry - written) * shares[truth]);
  });
  const hsic = covariance.flat().reduce((sum, entry) => sum + entry * entry, 0);
  return { matrix, covariance, hsic, trace: matrix[0][0] + matrix[1][1], youden: 1 - fpr - fnr };
}

function showHsic() {
  const ids = ["fpr", "fnr", "prevalence"];
  const [fpr, fnr, prevalence] = ids.map(numberIn);
  const [now, twin] = [dependence(fpr, fnr, prevalence), dependence(1 - fpr, 1 - fnr, prevalence)];
  for (const id of ids) showValue(id);
  showMatrix("hsic-matrix", now.matrix);
  showMatrix("covariance", now.covariance, 3);
  setText($("trace-value"), fixed(now.trace));
  setText($("youden-value"), fixed(now.youden));
  setText($("hsic-value"), fixed(now.hsic, 4));
  setText($("link-value"), fixed(1 + 2 * (now.covariance[0][0] + now.covariance[1][1])));

  // Both measures depend on the rates only through J, so annotators with two equal rates stand for all.
  const everyone = Array.from({ length: 51 }, (_, i) => dependence(i / 50, i / 50, prevalence));
  for (const [key, yAxis, places, shape] of [
    ["trace", { label: "Trace", ticks: [0, 1, 2] }, 2, "a straight line that rises from 0 to 2"],
    ["hsic", { label: "HSIC", ticks: [0, 0.25] }, 4, "0 at J = 0, and the same on either side of it"],
  ]) {
    const description =
      `${yAxis.label} by Youden's J from −1 to 1: ${shape}. This annotator has J = ${fixed(now.youden)} and ` +
      `${fixed(now[key], places)}. After a swap it has J = ${fixed(twin.youden)} and ${fixed(twin[key], places)}.`;
    const chart = new Chart($(`${key}-by-j`), { label: "J = 1 − b − a", ticks: [-1, 0, 1] }, yAxis, description);
    const point = (each) => [each.youden, each[key]];
    chart.line(everyone.map(point), "curve");
    chart.dot(point(twin), "twin", 6);
    chart.dot(point(now), "now");
  }
}

function swapLabels() {
  for (const id of ["fpr", "fnr"]) $(id).value = 1 - numberIn(id);
}
