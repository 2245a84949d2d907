// The ways to give a query: typing, picking, filling in a row, or choosing an image.
import { action, api, latestOnly } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { nameOf } from "./rows.js";

const MOST_FIELDS = 40;
const LONGEST_SIDE = 448; // pixels, which keeps a photo within the server's limit

/** `show` takes a query and, unless that is a served row, a row to stand for it. */
export function takeQueries(about, show, currentCells) {
  takeTyping(about, show);
  if (about.forms.includes("cells") && !about.are_texts)
    takeCells(about.columns, show, currentCells);
  if (about.forms.includes("image")) takeImage(show);
}

function takeTyping(about, show) {
  const takesText = about.forms.includes("text");
  const [input, list] = [byId("text"), byId("suggestions")];
  const find = latestOnly((text) =>
    text ? api(`rows?containing=${encodeURIComponent(text.slice(0, 200))}`) : [],
  );
  const suggestion = (row) =>
    html(
      "button",
      { type: "button", click: action(() => show({ id: row.id })) },
      html("b", {}, nameOf(row)),
      ` ${Object.values(row.cells).join(" · ")}`,
    );
  input.placeholder = takesText
    ? "Type a query, or find a row"
    : "Find a row by its id or contents";
  input.oninput = action(async () => {
    const rows = await find(input.value.trim());
    fill(list, rows.map(suggestion));
    list.hidden = !rows.length;
  });
  document.addEventListener("click", () => (list.hidden = true));
  byId("search").onsubmit = action(async (event) => {
    event.preventDefault();
    const text = input.value.trim();
    if (!text) return;
    const [row] = await find(text);
    list.hidden = true;
    if (takesText && row?.id !== text) return show({ text }, { id: "Your query", cells: { text } });
    if (!row) throw new Error(`No row contains “${text}”.`);
    await show({ id: row.id });
  });
}

function takeCells(columns, show, currentCells) {
  const form = byId("new-row");
  const inputs = new Map(columns.slice(0, MOST_FIELDS).map((name) => [name, html("input")]));
  fill(
    byId("fields"),
    [...inputs].map(([name, input]) =>
      html("label", {}, html("span", { class: "quiet" }, name), input),
    ),
  );
  byId("edit").hidden = false;
  byId("edit").onclick = () => {
    form.hidden = !form.hidden;
    const cells = new Map(Object.entries(currentCells()));
    for (const [name, input] of inputs) input.value = cells.get(name) ?? "";
  };
  form.onsubmit = action((event) => {
    event.preventDefault();
    const cells = Object.fromEntries([...inputs].map(([name, input]) => [name, input.value]));
    return show({ cells }, { id: "Your row", cells });
  });
}

function takeImage(show) {
  const input = byId("image-file");
  byId("choose-image").hidden = false;
  byId("choose-image").onclick = () => input.click();
  input.onchange = action(async () => {
    const [file] = input.files;
    input.value = "";
    const picture = await createImageBitmap(file);
    const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
    const canvas = html("canvas", {
      width: Math.ceil(picture.width * scale),
      height: Math.ceil(picture.height * scale),
    });
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    const image = canvas.toDataURL("image/png");
    await show({ image: image.split(",")[1] }, { id: file.name, cells: {}, image });
  });
}
