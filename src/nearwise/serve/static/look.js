// A query's neighbours under both distances, beside the map.
import { action, api, latestOnly } from "./api.js";
import { byId, choose, fill, html } from "./dom.js";
import { drawMap } from "./map.js";
import { takeQueries } from "./queries.js";
import { rowView } from "./rows.js";

const DISTANCES = ["plain", "learned"];
const N_NEIGHBOURS = 6;

/** Returns the function that brings the view up to date with a status. */
export function startLook(about) {
  let [status, points, shown, mapped] = [null, [], null, "learned"];
  const search = latestOnly((query) =>
    both((distance) =>
      api("search", "POST", { ...query, distance, k: N_NEIGHBOURS, explain: true }),
    ),
  );
  const pick = action((id) => show({ id }));
  const pickAny = () =>
    show({ id: points.plain[Math.floor(Math.random() * points.plain.length)].id });

  async function show(query, stand) {
    const found = await search(query);
    shown = { query, found, row: found.plain.query ?? stand };
    fill(byId("query-row"), rowView(shown.row, about));
    const usual = new Set(found.plain.neighbours.map((row) => row.id));
    for (const distance of DISTANCES) {
      const { neighbours, measure } = found[distance];
      const item = (row) =>
        html(
          "li",
          {},
          html(
            "button",
            { class: usual.has(row.id) ? "" : "fresh", click: () => follow(row) },
            rowView(row, about, measure),
          ),
        );
      byId(distance).querySelector("p").textContent = caption(distance, about, status);
      fill(byId(distance).querySelector("ol"), neighbours.map(item));
    }
    showMap();
  }

  function follow(row) {
    if (about.searches_itself) pick(row.id);
  }

  function showMap() {
    choose(byId("map-distance"), (option) => option.dataset.distance === mapped);
    drawMap(points[mapped], shown.found[mapped], about, pick);
  }

  takeQueries(about, show, () => shown.row.cells);
  byId("random").onclick = action(pickAny);
  byId("map-distance").hidden = about.matches;
  byId("map-distance").onclick = (event) => {
    mapped = event.target.dataset.distance ?? mapped;
    showMap();
  };
  return async (latest) => {
    status = latest;
    points = await both((distance) => api(`map?distance=${distance}`));
    await (shown ? show(shown.query, shown.row) : show({ id: points.plain[0].id }));
  };
}

async function both(get) {
  const [plain, learned] = await Promise.all(DISTANCES.map(get));
  return { plain, learned };
}

function caption(distance, about, status) {
  if (about.matches) {
    return distance === "plain"
      ? "These are ranked by cosine similarity, and show the columns that agree most."
      : "These are ranked by the probability of a match, and show what each column adds to it.";
  }
  if (distance === "plain") {
    const parts = about.are_texts ? "words" : about.forms.includes("image") ? "parts" : "columns";
    return `These are nearest without any learning. Each shows the ${parts} that make it near.`;
  }
  if (!status.has_model) return "Nothing has been learned yet. Answer a few questions under Teach.";
  return `${status.verdict?.sentence ?? ""} Rows that the plain list lacks are marked.`;
}
