// The map of the rows, with the query and its neighbours on it.
import { byId, fill, html, svg } from "./dom.js";

const [WIDTH, HEIGHT, MARGIN, PICTURE, RING, MOST_PICTURES] = [400, 320, 14, 22, 4, 200];
const COLOURS = [
  "#3b6fe0",
  "#e8843c",
  "#2f9e66",
  "#d6456b",
  "#8e63ce",
  "#1aa3b8",
  "#b8960c",
  "#8a6248",
];
const GREY = "#98a2ad";

/** `found` is a search's result. A click gives an id to `onNeighbour`, or else to `onPoint`. */
export function drawMap(points, found, about, onPoint, onNeighbour) {
  const at = scaleFor(points);
  const [colourOf, legend] = colouring(points, about.target);
  const drawn = points[0].image ? points.slice(0, MOST_PICTURES) : points;
  const [x1, y1] = at(found.place);
  const map = byId("map");
  fill(
    map,
    drawn.map((point) => mark(point, at(point.place), colourOf(point.label), drawn.length)),
    found.neighbours.map(({ id, place }) => {
      const [x2, y2] = at(place);
      return [
        svg("line", { class: "link", x1, y1, x2, y2 }),
        svg(
          "circle",
          { class: "near", "data-id": id, cx: x2, cy: y2, r: RING },
          svg("title", {}, id),
        ),
      ];
    }),
    svg("circle", { class: "asked", cx: x1, cy: y1, r: 6 }),
  );
  map.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      map.getScreenCTM().inverse(),
    );
    const gap = ({ place }) => Math.hypot(at(place)[0] - x, at(place)[1] - y);
    const nearest = (rows) => rows.reduce((a, b) => (gap(a) <= gap(b) ? a : b));
    // Rings lie over the dots, and most neighbours have no dot of their own.
    const ringed = found.neighbours.filter((row) => gap(row) <= 2 * RING);
    if (ringed.length) return onNeighbour(nearest(ringed).id);
    onPoint(event.target.matches("image") ? event.target.dataset.id : nearest(drawn).id);
  };
  const count = drawn.length.toLocaleString();
  const share = drawn.length < about.n_rows ? `The map shows ${count} of the rows. ` : "";
  fill(
    byId("legend"),
    !points[0].image && legend,
    html("span", {}, `${share}Rings mark the neighbours. Click on a row to open it.`),
  );
}

function mark({ id, label, image }, [x, y], colour, count) {
  const title = svg("title", {}, label ? `${id}: ${label}` : id);
  if (!image) {
    return svg(
      "circle",
      { class: "point", "data-id": id, cx: x, cy: y, r: count > 400 ? 2.4 : 3.6, fill: colour },
      title,
    );
  }
  const box = { x: x - PICTURE / 2, y: y - PICTURE / 2, width: PICTURE, height: PICTURE };
  return svg("image", { "data-id": id, href: image, ...box }, title);
}

/** One scale for both axes. The farthest few points go to the edge, and leave the rest room. */
function scaleFor(points) {
  const [[left, right], [low, high]] = [0, 1].map((axis) => {
    const values = points.map(({ place }) => place[axis]).sort((a, b) => a - b);
    const cut = Math.floor(values.length / 400);
    return [values[cut], values.at(-1 - cut)];
  });
  const unit =
    Math.max((right - left) / (WIDTH - 2 * MARGIN), (high - low) / (HEIGHT - 2 * MARGIN)) || 1;
  const inside = (offset, side) =>
    Math.min(Math.max(side / 2 + offset / unit, MARGIN / 2), side - MARGIN / 2);
  return ([x, y]) => [inside(x - (left + right) / 2, WIDTH), inside((low + high) / 2 - y, HEIGHT)];
}

/** A function from a label to its colour, and the legend. Many numbers get a gradient by rank. */
function colouring(points, target) {
  const counts = new Map();
  for (const { label } of points) if (label) counts.set(label, (counts.get(label) ?? 0) + 1);
  const labels = [...counts.keys()];
  const isScale =
    labels.length > COLOURS.length && labels.every((label) => !Number.isNaN(Number(label)));
  labels.sort(isScale ? (a, b) => a - b : (a, b) => counts.get(b) - counts.get(a));
  const shade = (rank) => `hsl(${260 - (220 * rank) / labels.length} 65% 48%)`;
  const colours = new Map(
    labels.map((label, rank) => [label, isScale ? shade(rank) : COLOURS[rank]]),
  );
  const named = isScale
    ? [labels[0], labels[labels.length >> 1], labels.at(-1)]
    : labels.slice(0, COLOURS.length);
  const entry = (label) =>
    html("span", {}, html("i", { style: { background: colours.get(label) } }), label);
  return [
    (label) => colours.get(label) ?? (target ? GREY : COLOURS[0]),
    [target && html("b", {}, target), named.map(entry)],
  ];
}
