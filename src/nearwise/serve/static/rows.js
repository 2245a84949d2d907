// One row, as a query or as a neighbour.
import { html, percent } from "./dom.js";

export const nameOf = (row) => (/^\d+$/.test(row.id) ? `#${row.id}` : row.id);

export const cellsOf = (row, about) =>
  Object.entries(row.cells).filter(([name]) => name !== about.target);

export function rowView(row, about, measure = null) {
  const cells = cellsOf(row, about).filter(([, value]) => value);
  const cell = ([name, value]) => [
    html(
      "span",
      {},
      Object.keys(row.cells).length > 1 && html("span", { class: "quiet" }, `${name} `),
      value,
    ),
    " ",
  ];
  const head = html(
    "span",
    { class: "head" },
    html("b", {}, nameOf(row)),
    !row.image &&
      row.label &&
      html(
        "span",
        { class: "label" },
        html("span", { class: "quiet" }, `${about.target} `),
        row.label,
      ),
    measure && html("span", { class: "score quiet", title: measure }, scoreOf(row.score, measure)),
  );
  const why = row.why?.map((reason) => reasonView(reason, measure, about)) ?? [];
  return html(
    "span",
    { class: "row" },
    row.image && html("img", { src: row.image, alt: "" }),
    html(
      "span",
      { class: "facts" },
      head,
      cells.length > 0 && html("span", { class: "cells" }, cells.map(cell)),
      why.length > 0 && html("span", { class: "why" }, why),
    ),
  );
}

function scoreOf(score, measure) {
  return measure === "probability" ? percent(score) : String(Number(score.toPrecision(3)));
}

function reasonView({ name, weight }, measure, about) {
  if (measure !== "probability") {
    return html("span", {}, name, !about.are_texts && html("b", {}, ` ${percent(weight)}`));
  }
  const effect = `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(1)}`;
  return html("span", { class: weight < 0 ? "against" : "" }, name, html("b", {}, ` ${effect}`));
}
