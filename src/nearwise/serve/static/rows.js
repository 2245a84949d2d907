// One row, as a query or as a neighbour.
import { addressOf } from "./address.js";
import { action, api } from "./api.js";
import { fill, html, percent } from "./dom.js";

// What a card shows before "Show all": characters of one value and of the other cells, and lines.
const [LONGEST_VALUE, OTHER_CELLS, MOST_LINES] = [280, 220, 8];
const SCORES = { distance: "distance", similarity: "similarity", probability: "match" };

export const nameOf = (row) => (/^\d+$/.test(row.id) ? `#${row.id}` : row.id);

export const linkTo = (row) => html("a", { href: addressOf({ id: row.id }) }, nameOf(row));

/** Without the target. A second table's columns take the names of their counterparts. */
export function cellsOf(row, about, table = 0) {
  const paired = new Map(table ? Object.entries(about.paired) : []);
  const cells = Object.entries(row.cells).filter(([name]) => name !== about.target);
  const taken = new Set(paired.values());
  const own = (name) => (taken.has(name) ? `${name} (${about.files[1]})` : name);
  return new Map(cells.map(([name, value]) => [paired.get(name) ?? own(name), value]));
}

export const isIgnored = (name, about) =>
  about.ignored.flat().includes(name) && !Object.values(about.paired).includes(name);

/** A neighbour comes with the `measure` of its score. */
export function rowView(row, about, measure = null) {
  const body = html("div", { class: "body" });
  const table = measure && !about.searches_itself ? 1 : 0;
  const show = (own, isWhole) => {
    const [parts, isCut] = bodyOf(own, about, measure, table, isWhole);
    const toggle = action(async () => {
      const path = `row?${new URLSearchParams({ id: row.id, table })}`;
      show(own.is_cut ? { ...own, ...(await api(path)) } : own, !isWhole);
    });
    const attributes = { class: "all", "data-key": "all", "aria-expanded": isWhole, click: toggle };
    fill(
      body,
      parts,
      (isCut || isWhole) && html("button", attributes, isWhole ? "Show less" : "Show all"),
    );
  };
  show(row, false);
  const head = html(
    "div",
    { class: "head" },
    html("b", { dir: "auto" }, measure && !table ? linkTo(row) : nameOf(row)),
    !row.image && row.label && html("span", { class: "label" }, cellView(about.target, row.label)),
    measure &&
      html("span", { class: "score quiet" }, `${SCORES[measure]} ${scoreOf(row.score, measure)}`),
  );
  return html(
    "div",
    { class: "row" },
    row.image && html("img", { src: row.image, alt: "" }),
    html("div", { class: "facts" }, head, body),
  );
}

/** The reasons with their values, and then the other cells. It also says whether any was cut. */
function bodyOf(row, about, measure, table, isWhole) {
  const cells = new Map(Object.entries(row.cells).filter(([n, v]) => v && n !== about.target));
  let isCut = Boolean(row.is_cut);
  const shown = (value) => {
    const short = isWhole ? value : shortened(value);
    isCut ||= short !== value;
    return short;
  };
  const reasons = row.why ?? [];
  if (about.are_texts) {
    const name = about.fields[0]?.shown_as ?? "text";
    const [text, others] = [cells.get(name) ?? cells.get("text") ?? "", new Map(cells)];
    others.delete(cells.has(name) ? name : "text");
    const hasExcerpt = row.excerpt && !isWhole;
    const parts = [
      html("div", { class: "text", dir: "auto" }, hasExcerpt ? row.excerpt : shown(text)),
      reasons.length > 0 &&
        html(
          "div",
          { class: "why words" },
          reasons.map((own) => html("bdi", { class: "reason" }, own.name)),
        ),
      isWhole && cellsView([...others], about, table),
    ];
    return [parts, isCut || hasExcerpt || others.size > 0];
  }
  const why = reasons.map((reason) => {
    const name = columnOf(reason.name, cells, about, table);
    const value = cells.get(name);
    cells.delete(name);
    return reasonView(reason, value && shown(value), measure);
  });
  const ignored = (name) => about.ignored[table].includes(name);
  const others = [...cells].sort(([a], [b]) => ignored(a) - ignored(b));
  let room = isWhole ? Infinity : OTHER_CELLS;
  const kept = others.filter(
    ([name, value]) => room > 0 && ((room -= name.length + value.length), true),
  );
  const parts = [
    why.length > 0 && html("div", { class: row.image ? "why words" : "why" }, why),
    cellsView(
      kept.map(([name, value]) => [name, shown(value)]),
      about,
      table,
    ),
  ];
  return [parts, isCut || kept.length < others.length];
}

/** A reason names a model's column, or two that a matcher has paired. */
function columnOf(reason, cells, about, table) {
  const pairs = Object.entries(about.paired).map(([right, left]) => [`${left} / ${right}`, right]);
  const fields = about.fields.map((field) => [field.name, field.shown_as]);
  return cells.has(reason) ? reason : new Map(table ? pairs : fields).get(reason);
}

function cellsView(cells, about, table) {
  const cell = ([name, value]) => {
    const isLeftOut = about.ignored[table].includes(name);
    return [
      html("span", isLeftOut ? { class: "ignored", title: "ignored" } : {}, cellView(name, value)),
      " ",
    ];
  };
  return cells.length > 0 && html("div", { class: "cells" }, cells.map(cell));
}

const cellView = (name, value) => [
  html("bdi", { class: "quiet" }, name),
  " ",
  html("bdi", { class: "value" }, String(value)),
];

function shortened(value) {
  const start = value.slice(0, LONGEST_VALUE).split("\n", MOST_LINES).join("\n");
  return start === value ? value : `${start.toWellFormed()}…`;
}

function scoreOf(score, measure) {
  if (measure === "probability") return percent(score);
  return Math.abs(score) < 1e-6 ? "0" : String(Number(score.toPrecision(3)));
}

function reasonView({ name, weight }, value, measure) {
  const effect = `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(1)}`;
  const size = measure === "probability" ? effect : percent(weight);
  const chip = html("b", { class: weight < 0 ? "reason against" : "reason" }, size);
  const shown = name === "(rivals)" ? "against its other candidates" : name;
  return html("div", {}, chip, " ", cellView(shown, value ?? ""));
}
