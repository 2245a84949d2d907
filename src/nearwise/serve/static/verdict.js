// What the answers have taught so far.
import { byId, counted, fill, html, percent, svg } from "./dom.js";

const MEANINGS = {
  F1: "F1 is high only if most of the matches found are right, and most of the true ones are found.",
  "area under the ROC curve of pairs":
    "That is how often two rows that you called the same are nearer than two that you called " +
    "different. Guessing gives 50%.",
  "share of triplets in order":
    "That is how often the row that you chose is also the nearer one. Guessing gives 50%.",
};
const MOST_ADVISED = 300; // further answers. Beyond that, the gain is too small to chase.

export function showVerdict(status) {
  const { n_answers: count, n_skipped: skipped, verdict, history, problem } = status;
  fill(
    byId("count"),
    counted(count, "answer"),
    skipped > 0 && html("span", { class: "quiet" }, `, ${skipped} skipped`),
  );
  byId("fitting").textContent = status.fitting ? "Learning…" : "Up to date";
  fill(byId("matches"), status.matches && matchesView(status.matches));
  fill(
    byId("verdict"),
    problem && html("p", { class: "harmed" }, `The last fit failed: ${problem}`),
    verdict ? verdictView(verdict, count) : html("p", {}, waiting(status)),
    history.length > 1 && curve(history),
  );
}

function waiting({ n_missing: missing, matches }) {
  if (!missing) return "Testing on your answers…";
  const why = matches
    ? "Only every fifth question is drawn at random and can test the matches."
    : "It tests the distance on answers that it did not learn from.";
  return `A verdict needs at least ${counted(missing, "more answer")}. ${why}`;
}

function matchesView({ n_matches: count, summary, n_doubtful: doubtful, change }) {
  const matches = (number) => counted(number, "match", "matches");
  const last = change?.n_answers === 1 ? "answer" : `${change?.n_answers} answers`;
  const effect =
    change?.n_added || change?.n_removed
      ? `added ${matches(change.n_added)} and removed ${change.n_removed.toLocaleString("en")}`
      : "changed no match";
  const doubts = counted(doubtful, "doubtful entity", "doubtful entities");
  return [
    html("p", { class: "sentence" }, matches(count)),
    html("p", { class: "quiet" }, summary),
    change && html("p", {}, `The last ${last} ${effect}.`),
    doubtful > 0 &&
      html("p", {}, html("a", { href: "#teach?doubts", "data-key": "doubts" }, `Check ${doubts}`)),
  ];
}

function verdictView(verdict, nAnswers) {
  const { outcome, sentence, measure, plain_metric: plain, baseline, score, interval } = verdict;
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
    nAnswers > 0 && html("p", { class: "advice" }, advice(verdict, nAnswers)),
    bar("baseline", plain, baseline),
    bar("learned", "learned", score),
    html(
      "p",
      { class: "quiet" },
      `The bars show ${measure}, on ${counted(verdict.n_held_out, "case")} that were set aside ` +
        `and not learned from. ${MEANINGS[measure] ?? ""} With 95% confidence, the gain is ` +
        `between ${low} and ${high} percentage points.`,
    ),
  ];
}

function advice({ outcome, baseline, score, interval: [low] }, nAnswers) {
  if (outcome === "helped") return "You can stop once this stays so and the curve levels off.";
  if (outcome === "harmed") return "Check your answers for slips, or go on: this may be chance.";
  const gain = score - baseline;
  // The interval narrows with the square root of the number of answers.
  const more = gain > 0 ? nAnswers * (((gain - low) / gain) ** 2 - 1) : Infinity;
  if (more <= MOST_ADVISED) {
    return (
      "Learning is ahead, but the answers are too few to be sure. Keep going: if the lead holds, " +
      `about ${10 * Math.ceil(more / 10 || 1)} more will show it.`
    );
  }
  return gain - low > 0.1
    ? "The answers are too few to tell the two apart. Keep going."
    : "The two are about as good on these questions, so you can stop.";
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
