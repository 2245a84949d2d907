// What the answers have taught so far.
import { byId, fill, html, percent, svg } from "./dom.js";

const WAITING =
  "The learned distance cannot be tested yet. That needs more answers, and some of each kind.";

export function showVerdict({ n_answers: count, fitting, verdict, history, problem }) {
  byId("count").textContent = `${count} answer${count === 1 ? "" : "s"}`;
  byId("fitting").textContent = fitting ? "Learning…" : "Up to date";
  fill(
    byId("verdict"),
    problem && html("p", { class: "harmed" }, `The last fit failed: ${problem}`),
    verdict ? verdictView(verdict) : html("p", {}, WAITING),
    history.length > 1 && [
      curve(history),
      html("p", { class: "quiet" }, "You can stop once learning helps and the curve levels off."),
    ],
  );
}

function verdictView({
  outcome,
  sentence,
  measure,
  plain_metric: plain,
  baseline,
  score,
  interval,
  n_held_out: count,
}) {
  const bar = (kind, name, value) =>
    html(
      "div",
      { class: `bar ${kind}` },
      html("span", {}, name),
      html("i", { style: { width: percent(Math.max(value, 0)) } }),
      html("b", {}, percent(value)),
    );
  const [low, high] = interval.map(
    (end) => `${end < 0 ? "−" : "+"}${Math.abs(100 * end).toFixed(0)}`,
  );
  return [
    html("p", { class: `sentence ${outcome}` }, sentence),
    bar("baseline", plain, baseline),
    bar("learned", "learned", score),
    html(
      "p",
      { class: "quiet" },
      `The bars show ${measure}, on ${count} cases that were set aside and not learned from. ` +
        `With 95% confidence, the gain is between ${low} and ${high} percentage points.`,
    ),
  ];
}

function curve(history) {
  const [first, last] = [history[0].n_answers, history.at(-1).n_answers];
  const x = (count) => 32 + (264 * (count - first)) / (last - first);
  const y = (score) => 106 - 100 * score;
  const line = (kind, key) =>
    svg("polyline", {
      class: kind,
      points: history.map((step) => `${x(step.n_answers)},${y(step[key])}`).join(" "),
    });
  const level = (score) => [
    svg("line", { x1: x(first), x2: x(last), y1: y(score), y2: y(score) }),
    svg("text", { x: 28, y: y(score) + 3, "text-anchor": "end" }, percent(score)),
  ];
  return svg(
    "svg",
    { viewBox: "0 0 300 122", role: "img", "aria-label": "Both scores, by the number of answers" },
    [0, 0.5, 1].map(level),
    line("baseline", "baseline"),
    line("learned", "score"),
    svg("text", { x: x(first), y: 119 }, String(first)),
    svg("text", { x: x(last), y: 119, "text-anchor": "end" }, `${last} answers`),
  );
}
