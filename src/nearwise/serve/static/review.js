// Drawn entities, checked one by one, and the accuracy that they show.
import { action, api } from "./api.js";
import { byId, counted, fill, html, percent } from "./dom.js";
import { cellsOf, isIgnored, nameOf } from "./rows.js";

/** Returns the function that shows the current case. */
export function startReview(about) {
  let [turn, isBusy] = [null, false];

  // A key that is pressed before the next case shows must not answer it unseen.
  const take = action(async (...request) => {
    if (isBusy) return;
    isBusy = true;
    try {
      show((turn = await api("review", ...request)), about);
    } finally {
      isBusy = false;
    }
  });

  const send = (same) => take("POST", { run: turn.run, row: turn.case[0].number, same });
  const ticked = () => [...byId("case").querySelectorAll(":checked")].map((box) => +box.value);
  byId("confirm").onclick = () => send(ticked());
  byId("pass").onclick = () => send(null);
  document.addEventListener("keydown", (event) => {
    const isOurs = !byId("review-view").hidden && !event.target.matches("button, a");
    if (isOurs && event.key === "Enter" && !event.repeat) byId("confirm").click();
  });
  return () => take();
}

function show(turn, about) {
  const { case: rows, n_reviewed: count, n_advised: advised, precision, recall, file } = turn;
  fill(
    byId("case"),
    rows.length ? tableOf(rows, about) : html("p", {}, "There are no more cases."),
  );
  byId("confirm").disabled = byId("pass").disabled = !rows.length;
  byId("reviewed").textContent = counted(count, "case");
  const line = (name, [value, low, high], meaning) => [
    html(
      "p",
      {},
      `${name} `,
      html("b", {}, percent(value)),
      ` (${percent(low)} to ${percent(high)})`,
    ),
    html("p", { class: "quiet" }, meaning),
  ];
  fill(
    byId("accuracy"),
    count > 0 && line("Precision", precision, "Of the matched pairs, the share that are right."),
    count > 0 && line("Recall", recall, "Of the true pairs, the share that were matched."),
    html(
      "p",
      { class: "quiet" },
      `About ${advised} cases give useful 95% intervals. They are saved in ${file}. ` +
        "Teaching changes the entities, and so starts a new review.",
    ),
  );
}

function tableOf(rows, about) {
  const cells = rows.map((row) => cellsOf(row, about, row.table));
  const names = [...new Set(cells.flatMap((own) => [...own.keys()]))]
    .filter((name) => cells.some((own) => own.get(name)))
    .sort((a, b) => isIgnored(a, about) - isIgnored(b, about));
  const line = (row, place) => {
    const box = html("input", { type: "checkbox", value: row.number });
    box.checked = row.is_member;
    const file = about.files[1] && html("small", { class: "quiet" }, about.files[row.table]);
    const cell = (name) => {
      const value = cells[place].get(name) ?? "";
      const agrees = place && value && value === cells[0].get(name) ? "agrees" : "";
      const kind = isIgnored(name, about) ? "ignored" : agrees;
      return html("td", { class: kind, "data-name": name }, value && html("bdi", {}, value));
    };
    const head = html("th", {}, html("label", {}, place > 0 && box, nameOf(row)), file);
    return html("tr", { class: place ? "" : "drawn" }, head, names.map(cell));
  };
  const heading = (name) => html("th", {}, name, isIgnored(name, about) && " (ignored)");
  const [drawn, ...others] = rows.map(line);
  const head = html("thead", {}, html("tr", {}, html("th", {}), names.map(heading)), drawn);
  return html("table", {}, head, html("tbody", {}, others));
}
