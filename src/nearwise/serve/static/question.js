// The two or three rows of a question.
import { html } from "./dom.js";
import { cellsOf, nameOf } from "./rows.js";

export function questionView(rows, about) {
  const titles = rows.length === 3 ? ["This one", "First", "Second"] : rows.map(nameOf);
  const cells = rows.map((row) => new Map(cellsOf(row, about)));
  const names = [...new Set(cells.flatMap((own) => [...own.keys()]))];
  if (names.length > 1) return tableView(titles, names, cells);
  // A file's name could give its class away, and so sway the answer.
  const tile = (row, place) =>
    html(
      "figure",
      {},
      !(row.image && rows.length === 2) && html("figcaption", {}, titles[place]),
      row.image
        ? html("img", { src: row.image, alt: row.id })
        : html("p", {}, cells[place].get(names[0])),
    );
  return html("div", { class: "tiles" }, rows.map(tile));
}

function tableView(titles, names, cells) {
  const line = (name) => {
    const [first, ...others] = cells.map((own) => own.get(name) ?? "");
    const cell = (value, agrees) => html("td", { class: value && agrees ? "agrees" : "" }, value);
    return html(
      "tr",
      {},
      html("th", {}, name),
      cell(first, others.includes(first)),
      others.map((value) => cell(value, value === first)),
    );
  };
  const head = html(
    "tr",
    {},
    html("th", { class: "name" }),
    titles.map((title) => html("th", {}, title)),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, names.map(line)));
}
