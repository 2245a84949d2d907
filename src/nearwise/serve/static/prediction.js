// A query's predicted target, with how sure that is and the rows that it rests on.
import { api } from "./api.js";
import { byId, counted, fill, html, percent } from "./dom.js";
import { linkTo } from "./rows.js";

const COVERAGE = 0.9;

/** Where no interval can be had, as from a few rows, the prediction comes without one. */
export async function predict(query, { takes_coverage: hasRange, can_explain: explain }) {
  const ask = (more) => api("predict", "POST", { ...query, explain, ...more });
  const bare = () => ask({}).catch((error) => ({ problem: error.message }));
  return hasRange ? ask({ coverage: COVERAGE }).catch(bare) : bare();
}

export function showPrediction(result, row, about) {
  byId("prediction").hidden = !result;
  if (!result) return;
  const heading = html("h2", {}, about.target ? `Predicted ${about.target}` : "Prediction");
  const line = (text, kind = "quiet") => html("p", { class: kind }, text);
  if (result.problem) return fill(byId("prediction"), heading, line(result.problem));
  const { prediction, probability, interval, classes, evidence, n_half: half } = result;
  const written = writerFor(interval ? interval[1] - interval[0] : prediction);
  const share = percent(COVERAGE);
  const said = new Set([...byId("query-notes").children].map((note) => note.textContent));
  fill(
    byId("prediction"),
    heading,
    html(
      "p",
      {},
      html("b", { class: "predicted", dir: "auto" }, written(prediction)),
      probability !== null && ` ${percent(probability)} ${sureness(result)}`,
      row.label && html("span", { class: "quiet" }, ` (the file has ${row.label})`),
    ),
    interval && line(`${share} interval: ${interval.map(written).join(" to ")}`, "interval"),
    classes && line(`Not ruled out at ${share}: ${classes.join(", ") || "none"}`, "interval"),
    result.far && line("This row is unlike all the known ones, so do not trust this.", "warning"),
    result.notes.map((note) => !said.has(note) && line(note)),
    evidence.some(({ id }) => id === row.id) && line("The model has seen this very row."),
    evidence.length > 0 && [
      line(basis(evidence.length, half)),
      html(
        "p",
        { class: "chips evidence" },
        evidence.map((own) => evidenceView(own, half)),
      ),
    ],
  );
}

const sureness = ({ evidence, n_half: half }) =>
  evidence.length && half === null ? "of the nearest rows" : "likely";

function basis(count, half) {
  if (half === null) return `It comes from the ${counted(count, "nearest row")}:`;
  return `Half of the weight lies on ${counted(half, "row")}. The heaviest are:`;
}

function evidenceView(row, half) {
  const weight =
    half !== null && html("span", { class: "quiet" }, ` ${(100 * row.weight).toFixed(1)}%`);
  return html("span", {}, linkTo(row), !row.image && row.label && ` ${row.label}`, weight);
}

/** Numbers get the decimals that a value of this size needs, and a class stays as it is. */
function writerFor(size) {
  if (typeof size === "string") return String;
  const digits = Math.min(Math.max(2 - Math.floor(Math.log10(Math.abs(size) || 1)), 0), 20);
  return (value) => value.toLocaleString("en", { maximumFractionDigits: digits });
}
