// The two or three rows of a question.
import { html, percent } from "./dom.js";
import { cellsOf, isIgnored, nameOf } from "./rows.js";

export function questionView({ question: rows, probability, others }, about) {
  if (!rows.length) return [];
  const tableOf = (place) => (about.searches_itself ? 0 : Math.min(place, 1));
  const named = (row, table) => (about.files[1] ? `${about.files[table]} ` : "") + nameOf(row);
  const titles =
    rows.length === 3
      ? ["This one", "First", "Second"]
      : rows.map((row, place) => named(row, tableOf(place)));
  const cells = rows.map((row, place) => cellsOf(row, about, tableOf(place)));
  const names = [...new Set(cells.flatMap((own) => [...own.keys()]))];
  const member = (row) =>
    html(
      "li",
      {},
      html("b", {}, named(row, row.table)),
      " ",
      Object.values(row.cells).filter(Boolean).join(" · "),
    );
  return [
    probability !== null &&
      html(
        "p",
        { class: "quiet" },
        `This is the weakest match of its entity, at ${percent(probability)}.`,
      ),
    names.length > 1 ? tableView(titles, names, cells, about) : tilesView(rows, titles, cells),
    others.length > 0 && [
      html("p", { class: "quiet" }, "The entity also holds:"),
      html("ul", { class: "members" }, others.map(member)),
    ],
  ];
}

function tilesView(rows, titles, cells) {
  // A file's name could give its class away, and so sway the answer.
  const tile = (row, place) =>
    html(
      "figure",
      {},
      !(row.image && rows.length === 2) && html("figcaption", {}, titles[place]),
      row.image
        ? html("img", { src: row.image, alt: row.id })
        : html("p", { dir: "auto" }, [...cells[place].values()]),
    );
  return html("div", { class: "tiles" }, rows.map(tile));
}

function tableView(titles, names, cells, about) {
  const line = (name) => {
    const [first, ...others] = cells.map((own) => own.get(name) ?? "");
    const isLeftOut = isIgnored(name, about);
    const cell = (value, agrees) =>
      html("td", { class: value && agrees && !isLeftOut ? "agrees" : "", dir: "auto" }, value);
    return html(
      "tr",
      { class: isLeftOut ? "ignored" : "" },
      html("th", {}, name, isLeftOut && " (ignored)"),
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
  const ordered = names.toSorted((a, b) => isIgnored(a, about) - isIgnored(b, about));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ordered.map(line)));
}
