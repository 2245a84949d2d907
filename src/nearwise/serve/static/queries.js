// The ways to give a query: typing, picking, filling in a row, or choosing an image.
import { addressOf } from "./address.js";
import { action, api, latestOnly } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { takeCells } from "./form.js";
import { linkTo, nameOf } from "./rows.js";

const LONGEST_SIDE = 448; // pixels, which keeps a photo within the server's limit
const LONGEST_SOUGHT = 200; // characters

/** `go` takes a query, or no query and an image. */
export function takeQueries(about, go, currentCells) {
  takeTyping(about, go);
  if (about.forms.includes("cells") && !about.are_texts) takeCells(about.fields, go, currentCells);
  if (about.forms.includes("image")) takeImage(go);
}

function takeTyping(about, go) {
  const takesText = about.forms.includes("text");
  const [input, list, also] = [byId("text"), byId("suggestions"), byId("also")];
  const find = latestOnly((containing) =>
    containing && containing.length <= LONGEST_SOUGHT
      ? api(`rows?${new URLSearchParams({ containing })}`)
      : [],
  );
  input.placeholder = about.are_texts
    ? "Type a query, or a row's #id"
    : "Find a row by its contents or #id";
  input.oninput = action(async () => {
    also.hidden = true;
    const text = input.value.trim();
    const rows = await find(text);
    const suggestion = (row) =>
      html(
        "button",
        { type: "button", click: action(() => go({ id: row.id })) },
        html("b", {}, nameOf(row)),
        " ",
        html("bdi", {}, summaryOf(row, text)),
      );
    fill(list, rows.map(suggestion));
    list.hidden = !rows.length;
  });
  document.addEventListener("click", () => (list.hidden = true));
  byId("search").onsubmit = action(async (event) => {
    event.preventDefault();
    const text = input.value.trim();
    if (!text) return;
    const [row, ...others] = await find(about.are_texts && text[0] !== "#" ? "" : text);
    list.hidden = also.hidden = true;
    const opens = row && (!about.are_texts || text === `#${row.id}`);
    if (!opens && takesText) return go({ text });
    if (!opens) throw new Error(`No row contains “${text}”.`);
    if (text !== `#${row.id}` && (others.length || takesText)) {
      const instead = html("a", { href: addressOf({ text }) }, "Search for similar texts instead");
      fill(also, others.length > 0 && ["It is also in", others.map(linkTo)], takesText && instead);
      also.hidden = false;
    }
    await go({ id: row.id });
  });
}

/** The cells that hold the text come first, since a line has room for only a few. */
function summaryOf(row, text) {
  const words = text.toLowerCase().split(/\s+/);
  const holds = (cell) => words.some((word) => cell.toLowerCase().includes(word));
  const cells = Object.values(row.cells).filter(Boolean);
  return cells
    .sort((a, b) => holds(b) - holds(a))
    .join(" · ")
    .slice(0, LONGEST_SOUGHT);
}

function takeImage(go) {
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
    await go(null, { name: file.name, image: canvas.toDataURL("image/png") });
  });
}
