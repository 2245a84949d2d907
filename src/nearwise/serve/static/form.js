// The form for a new row, which starts as a copy of the one that is shown.
import { action } from "./api.js";
import { byId, fill, html } from "./dom.js";

const LONGEST_MENU = 100; // choices. More are offered as one types.

export function takeCells(fields, go, currentCells) {
  const form = byId("new-row");
  const build = (cells) => {
    const values = new Map(Object.entries(cells));
    fill(
      byId("fields"),
      fields.map((field, number) => fieldView(field, values.get(field.shown_as) ?? "", number)),
    );
  };
  byId("edit").hidden = false;
  byId("edit").onclick = () => {
    form.hidden = !form.hidden;
    if (!form.hidden) build(currentCells());
  };
  byId("clear").onclick = () => build({});
  form.onsubmit = action((event) => {
    event.preventDefault();
    const inputs = byId("fields").querySelectorAll("input, select, textarea");
    const cells = fields.map((field, number) => [field.shown_as, inputs[number].value]);
    return go({ cells: Object.fromEntries(cells.filter(([, value]) => value.trim())) });
  });
}

function fieldView({ shown_as: name, kind, choices }, value, number) {
  const options = (values) =>
    [...new Set(values)].map((own) => html("option", { value: own }, own));
  const [id, list] = [`field-${number}`, `choices-${number}`];
  const isLong = kind === "text" || value.includes("\n");
  const isMenu = choices.length > 0 && choices.length <= LONGEST_MENU;
  const input = isMenu
    ? html("select", { id }, options(["", ...choices, value]))
    : html(isLong ? "textarea" : "input", { id, list, dir: "auto" });
  input.value = value;
  return html(
    "div",
    { class: isLong ? "long" : "" },
    html("label", { class: "quiet", for: id }, name),
    input,
    !isMenu && choices.length > 0 && html("datalist", { id: list }, options(choices)),
  );
}
