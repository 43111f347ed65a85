// Renders one step of a study. Server data is inserted as text, never as markup.

import { element as el } from "../api.js";

const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const renderParagraphs = (text) => (text ? text.split(/\n\s*\n/).map((line) => el("p", {}, line)) : []);
const renderPanel = (kind, title, ...body) =>
  el("section", { class: `panel ${kind}` }, title && el("h2", {}, title), ...body);

function renderChoices(name, legend, options, kind) {
  const boxes = options.map(([value, ...label]) =>
    el("label", {}, el("input", { type: "radio", name, value, required: "" }), el("span", {}, label)),
  );
  return el("fieldset", {}, el("legend", {}, legend), el("div", { class: kind }, boxes));
}

function renderScale(name, legend, labels) {
  const options = labels.map((label, i) => [i + 1, el("b", {}, i + 1), " ", el("small", {}, label)]);
  return renderChoices(name, legend, options, labels.length > 5 ? "scale long" : "scale");
}

// Emphasises the number, since its unit can be long.
function renderValue({ value, display }) {
  const [number, ...unit] = typeof value === "number" ? display.split(" ") : [display];
  return [el("b", {}, number), " ", el("span", {}, unit.join(" "))];
}

function renderStudent(step) {
  const rows = step.features.map((feature) =>
    el("div", {},
      el("dt", {}, feature.description),
      el("dd", {},
        renderValue(feature),
        feature.typical && el("small", {}, `Class median: ${feature.typical}`))),
  );
  if (!rows.length && !step.text) return null;
  return renderPanel("student", rows.length ? "The facts" : null, renderParagraphs(step.text), el("dl", {}, rows));
}

// Each bar's label is the chart's text alternative.
function renderBars(rows, getValue, formatLabel, signed) {
  const sorted = [...rows].sort((a, b) => Math.abs(getValue(b)) - Math.abs(getValue(a)));
  const maxMagnitude = Math.abs(getValue(sorted[0])) || 1;
  return el("ul", { class: signed ? "bars signed" : "bars" }, sorted.map((row) => {
    const bar = el("i", { class: getValue(row) < 0 ? "less" : "more" });
    bar.style.width = `${((signed ? 50 : 100) * Math.abs(getValue(row))) / maxMagnitude}%`;
    return el("li", {},
      el("span", {}, row.description),
      el("span", { class: "track", "aria-hidden": "true" }, bar),
      el("b", {}, formatLabel(row)));
  }));
}

function renderImportances(rows) {
  const total = rows.reduce((sum, row) => sum + Math.abs(row.importance), 0) || 1;
  const getShare = (row) => Math.abs(row.importance) / total;
  return renderPanel("importances", "What matters most to the model in general",
    renderBars(rows, getShare, (row) => `${Math.round(100 * getShare(row))}%`, false));
}

function renderContributions(step) {
  const [negative, positive] = step.towards;
  const isProbability = "base" in step; // a custom task table has arbitrary units
  const factor = isProbability ? 100 : 1;
  const formatAmount = (value) => Math.abs(factor * value).toLocaleString("en", { maximumSignificantDigits: 2 });
  const formatLabel = ({ contribution: value }) =>
    Math.abs(factor * value) < 0.005 ? "no effect" : `${formatAmount(value)} towards ${value < 0 ? negative : positive}`;
  const formatPercent = (value) => `${Math.round(100 * value)}%`;
  const summary = `The chance of “${positive}” starts at ${formatPercent(step.base)} for an average student. ` +
    `These facts move it to ${formatPercent(step.output)}, each by this many percentage points.`;
  return renderPanel("contributions", "What moved this prediction",
    isProbability && el("p", { class: "note" }, summary),
    el("p", { class: "sides", "aria-hidden": "true" },
      el("span", {}, `← ${capitalise(negative)}`), el("span", {}, `${capitalise(positive)} →`)),
    renderBars(step.contributions, (row) => row.contribution, formatLabel, true));
}

function renderEvidence(step) {
  const left = [
    step.kind !== "rating" && renderStudent(step),
    step.contributions?.length && step.importances?.length && renderImportances(step.importances),
  ];
  const right = [
    step.advice_text && renderPanel("advice", null,
      el("p", { class: "verdict" }, step.advice_text),
      step.facts && el("p", { class: "note" }, step.facts)),
    step.result && renderPanel("result", null, el("p", { class: "verdict" }, `The real result: ${step.result}`)),
    !step.contributions?.length && step.importances?.length && renderImportances(step.importances),
    step.contributions?.length && renderContributions(step),
  ];
  const columns = [left, right].map((side) => side.filter(Boolean)).filter((side) => side.length);
  return el("div", { class: "evidence" }, columns.map((side) => el("div", {}, side)));
}

function renderQuestions(step) {
  const values = Object.fromEntries((step.features ?? []).map((feature) => [feature.id, feature.display]));
  const nodes = [];
  if (step.your_answer) nodes.push(el("p", { class: "note" }, `Your own prediction was: ${step.your_answer}`));
  if (step.options.length > 1) {
    nodes.push(renderChoices("answer", step.question, step.options.map((o) => [o, capitalise(o)]), "options"));
  }
  if (step.requires.includes("trust")) nodes.push(renderScale("trust", step.trust_question, step.scale));
  if (step.kind === "rating") nodes.push(el("h2", {}, step.question));
  (step.items ?? []).forEach((item, i) => {
    const display = step.kind === "rating" && values[item.id];
    nodes.push(renderScale(`item-${i}`, [item.text, display && el("small", {}, `This student: ${display}`)], step.scale));
  });
  return nodes;
}

function renderCompletion(step) {
  return [
    el("p", {}, "Your answers are saved. Your completion code is:"),
    el("p", { class: "code", id: "completion-code" }, step.completion_code),
    step.redirect && el("a", { class: "go", href: step.redirect }, "Finish and return"),
  ];
}

// `onSubmit` receives the request body. Without it the step is read-only, as in a preview.
export function renderStep(step, onSubmit) {
  const heading = el("h1", { tabindex: "-1" }, step.title);
  const body = step.features ? renderEvidence(step) : renderParagraphs(step.text);
  const form = el("form", { class: `step ${step.features ? "wide" : "narrow"}`, "data-kind": step.kind, "data-step": step.step }, heading, body);
  if (step.kind === "wait") return form;
  if (step.kind === "done") {
    form.append(renderPanel("ending", null, renderCompletion(step)));
    return form;
  }
  const button = el("button", { class: "go" }, step.kind === "consent" ? "I agree, and want to take part" : "Continue");
  button.disabled = !onSubmit;
  form.append(el("div", { class: "questions" }, renderQuestions(step), button));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const formData = new FormData(form);
    button.disabled = true;
    onSubmit({
      step: step.step,
      answer: formData.get("answer") ?? step.options[0],
      trust: formData.has("trust") ? Number(formData.get("trust")) : undefined,
      ratings: step.items?.map((_, i) => Number(formData.get(`item-${i}`))),
    });
  });
  return form;
}
