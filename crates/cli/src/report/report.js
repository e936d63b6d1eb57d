"use strict";
const byId = (id) => document.getElementById(id);
const { steps, start, lines, guarantee, key } = JSON.parse(byId("data").textContent);
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "–");

function showFigures(step) {
  byId("coverage").textContent = percent(step.coverage);
  byId("speedup").textContent = step.speedup === null ? "no model" : `${step.speedup.toFixed(2)}×`;
  for (const figure of document.querySelectorAll("[data-figure]")) {
    figure.textContent = percent(step[figure.dataset.figure]);
  }
  byId("yaml").textContent = `${key}: ${step.threshold}`;
  byId("slider").setAttribute("aria-valuetext", `threshold ${step.threshold}`);
}

function showGuarantee(position) {
  const isLost = guarantee !== null && position > start;
  let text = `Certified: ${guarantee}, on traffic like this sample.`;
  if (guarantee === null) {
    text = "These figures describe this file. For a threshold with a certificate, run emb-gam tune.";
  } else if (isLost) {
    text = `Not certified: the certificate needs a threshold of ${steps[start].threshold} or more.`;
  }
  byId("guarantee").textContent = text;
  byId("guarantee").classList.toggle("lost", isLost);
}

function showOnCurve(position) {
  byId("curve").querySelectorAll(".dot").forEach((dot, line) => {
    const point = lines[line].points[position];
    for (const shape of [dot, byId("guide")]) shape.style.display = point ? "" : "none";
    if (!point) return;
    dot.setAttribute("cx", point[0]);
    dot.setAttribute("cy", point[1]);
    for (const end of ["x1", "x2"]) byId("guide").setAttribute(end, point[0]);
  });
}

function showClasses(step) {
  step.classes.forEach(([answered, mistakes], index) => {
    const row = byId("classes").tBodies[0].rows[index];
    const coverage = answered / Number(row.dataset.texts);
    row.querySelector(".answered").textContent = percent(coverage);
    row.querySelector(".right").textContent = percent(1 - mistakes / answered);
    row.style.setProperty("--share", `${100 * coverage || 0}%`);
  });
}

function show() {
  const position = byId("slider").valueAsNumber;
  showFigures(steps[position]);
  showGuarantee(position);
  showOnCurve(position);
  showClasses(steps[position]);
}

byId("slider").addEventListener("input", show);
show();
