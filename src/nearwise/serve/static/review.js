// Drawn entities, checked one by one, and the accuracy that they show.
import { action, api } from "./api.js";
import { byId, fill, html, percent } from "./dom.js";
import { nameOf } from "./rows.js";

/** Returns the function that shows the current case. */
export function startReview() {
  let [turn, isBusy] = [null, false];

  // A key that is pressed before the next case shows must not answer it unseen.
  const take = action(async (...request) => {
    if (isBusy) return;
    isBusy = true;
    try {
      show((turn = await api("review", ...request)));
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

function show({ case: rows, n_reviewed: count, n_advised: advised, precision, recall, file }) {
  fill(byId("case"), rows.length ? tableOf(rows) : html("p", {}, "There are no more cases."));
  byId("confirm").disabled = byId("pass").disabled = !rows.length;
  byId("reviewed").textContent = `${count} case${count === 1 ? "" : "s"}`;
  const line = (name, [value, low, high], meaning) => [
    html("p", {}, `${name} `, html("b", {}, percent(value)), ` (${percent(low)} to ${percent(high)})`),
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

function tableOf([first, ...others]) {
  const names = [...new Set([first, ...others].flatMap(({ cells }) => Object.keys(cells)))];
  const shown = names.filter((name) => [first, ...others].some(({ cells }) => cells[name]));
  const cells = (row) =>
    shown.map((name) => {
      const [value, wanted] = [row.cells[name] ?? "", first.cells[name]];
      return html("td", { class: row !== first && value && value === wanted ? "agrees" : "" }, value);
    });
  const line = (row) => {
    const box = html("input", { type: "checkbox", value: row.number });
    box.checked = row.is_member;
    return html("tr", {}, html("th", {}, html("label", {}, box, nameOf(row))), cells(row));
  };
  const head = html("tr", {}, html("th", {}), shown.map((name) => html("th", {}, name)));
  const drawn = html("tr", { class: "drawn" }, html("th", {}, nameOf(first)), cells(first));
  return html("table", {}, html("thead", {}, head, drawn), html("tbody", {}, others.map(line)));
}
