// A query's neighbours under both distances, beside its prediction and the map.
import { addressOf, currentQuery, goTo } from "./address.js";
import { action, api, latestOnly } from "./api.js";
import { byId, choose, counted, fill, html } from "./dom.js";
import { drawMap } from "./map.js";
import { predict, showPrediction } from "./prediction.js";
import { takeQueries } from "./queries.js";
import { nameOf, rowView } from "./rows.js";

const DISTANCES = ["plain", "learned"];
const [N_NEIGHBOURS, MOST_NEIGHBOURS] = [6, 96];

/** `open` shows the query in the address, and `refresh` does so under a newer status. */
export function startLook(about) {
  let [status, points, shown, mapped, k] = [null, null, null, "learned", N_NEIGHBOURS];
  const search = latestOnly((query) =>
    Promise.all([
      both((distance) => api("search", "POST", { ...query, distance, k, explain: true })),
      about.predicts && predict(query, about.predicts),
    ]),
  );
  const pick = action((id) => go({ id }));

  function go(query, image) {
    goTo(query, image);
    return open();
  }

  async function open() {
    k = N_NEIGHBOURS;
    await show();
    reveal();
  }

  async function show() {
    if (!points) return; // The first refresh is under way, and will show it.
    if (!currentQuery()) history.replaceState(null, "", addressOf({ id: points.plain[0].id }));
    const [{ query, stand }, address] = [currentQuery(), location.hash];
    const [found, prediction] = await whileBusy(search(query));
    shown = { query, found, row: found.plain.query ?? stand };
    byId("look-link").hash = address;
    fill(byId("query-row"), rowView(shown.row, about));
    fill(byId("query-notes"), notesOn(query, found.plain, about));
    showPrediction(prediction, shown.row, about);
    showLists();
    showMap();
  }

  function showLists() {
    const { query, found } = shown;
    const usual = new Set(found.plain.neighbours.map((row) => row.id));
    for (const distance of DISTANCES) {
      const { neighbours, measure } = found[distance];
      const item = (row) =>
        html(
          "li",
          {
            class: `card ${usual.has(row.id) ? "" : "fresh"} ${about.searches_itself ? "opens" : ""}`,
            click: (event) => isPlainClick(event) && about.searches_itself && pick(row.id),
          },
          rowView(row, about, measure),
          about.marks_file && query.text && markButtons(row),
        );
      byId(distance).querySelector("p").textContent = caption(distance, measure, about, status);
      fill(byId(distance).querySelector("ol"), neighbours.map(item));
    }
    const wrong = found.learned.marked_wrong;
    const undo = (id) =>
      html(
        "button",
        { click: () => mark(id, null), title: "Take this mark back" },
        `${nameOf({ id })} ×`,
      );
    fill(byId("wrong"), "Marked wrong:", wrong.map(undo));
    byId("wrong").hidden = !wrong.length;
    byId("more").hidden = found.learned.neighbours.length < k || k >= MOST_NEIGHBOURS;
  }

  const mark = action(async (id, value) => {
    status = await whileBusy(api("marks", "POST", { text: shown.query.text, id, mark: value }));
    await show();
  });

  function markButtons(row) {
    const button = (value, label) => {
      const isSet = row.mark === value;
      const click = () => mark(row.id, isSet ? null : value);
      const attributes = { class: value, "aria-pressed": isSet, "data-key": value + row.id, click };
      return html("button", attributes, label);
    };
    return html("div", { class: "marks" }, button("right", "Right"), button("wrong", "Wrong"));
  }

  function showMap() {
    choose(byId("map-distance"), (option) => option.dataset.distance === mapped);
    drawMap(
      points[mapped],
      shown.found[mapped],
      about,
      pick,
      about.searches_itself ? pick : pointTo,
    );
  }

  /** A row of the second table cannot be a query, so its card is shown. */
  function pointTo(id) {
    const place = shown.found[mapped].neighbours.findIndex((row) => row.id === id);
    const card = byId(mapped).querySelectorAll("li")[place];
    card.tabIndex = -1;
    card.focus();
  }

  takeQueries(about, go, () => shown?.row.cells ?? {});
  byId("random").onclick = () =>
    pick(points.plain[Math.floor(Math.random() * points.plain.length)].id);
  byId("more").onclick = action(() => {
    k *= 2;
    return show();
  });
  byId("map-distance").hidden = about.matches;
  byId("map-distance").onclick = (event) => {
    mapped = event.target.dataset.distance ?? mapped;
    showMap();
  };

  async function refresh(latest) {
    status = latest;
    points = await whileBusy(both((distance) => api(`map?distance=${distance}`)));
    if (!byId("look-view").hidden) await show();
  }

  return { open, refresh };
}

async function both(get) {
  const [plain, learned] = await Promise.all(DISTANCES.map(get));
  return { plain, learned };
}

async function whileBusy(work) {
  const set = (isBusy) => {
    byId("busy").hidden = !isBusy;
    byId("look-view").setAttribute("aria-busy", isBusy);
  };
  set(true);
  return work.finally(() => set(false));
}

/** After a long form or the map, and on any phone, the results may be off the screen. */
function reveal() {
  const [query, lists] = [byId("query"), byId("learned")].map((own) => own.getBoundingClientRect());
  if (query.top < 0 || lists.top > innerHeight / 2) byId("query").scrollIntoView();
}

/** A click on a button has its own effect, and a drag selects text. */
const isPlainClick = (event) =>
  event.target.isConnected && !event.target.closest("a, button") && getSelection().isCollapsed;

function notesOn(query, { gaps, notes }, about) {
  const given = about.fields.filter(({ name }) => !gaps.includes(name));
  const names = given.map((field) => field.shown_as).join(", ");
  const measured = given.length > 4 ? `the ${given.length} columns that it has` : `${names} alone`;
  const ignored = about.ignored[0].join(", ");
  const hints = [
    gaps.length > 0 && `It is measured on ${measured}.`,
    query.id && ignored && `The distances ignore ${ignored}.`,
    query.text &&
      !about.matches &&
      about.answers_file &&
      "To mark results as right or wrong, start the server with --search.",
  ];
  return [
    notes.map((note) => html("p", { class: "warning" }, note)),
    hints.map((hint) => hint && html("p", { class: "quiet" }, hint)),
  ];
}

function caption(distance, measure, about, status) {
  if (about.matches) {
    const rows = `These rows of ${about.files.at(-1)} are ranked by`;
    return distance === "plain"
      ? `${rows} cosine similarity, and show the columns that agree most.`
      : `${rows} the chance of a match, and show what each column adds to it.`;
  }
  const sense =
    measure === "distance" ? "A lower distance is nearer." : "A higher similarity is nearer.";
  if (distance === "plain") {
    const parts = about.are_texts ? "words" : about.forms.includes("image") ? "parts" : "columns";
    return `Without any learning, and with the ${parts} that make each near. ${sense}`;
  }
  if (about.marks_file) {
    const saved = `${counted(status.n_marks, "mark")} in ${about.marks_file}`;
    return `Type a query, and mark its results to improve this list. It has ${saved}. ${sense}`;
  }
  if (!status.has_model) return "Nothing has been learned yet. Answer a few questions under Teach.";
  return `${status.verdict?.sentence ?? ""} A stripe marks a row that the plain list lacks. ${sense}`;
}
