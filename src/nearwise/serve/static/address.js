// The query lives in the page's address, so that Back, a reload and a copied link all find it.

export function addressOf({ id, text, cells }) {
  const part = Object.entries({ id, text, cells: JSON.stringify(cells) });
  return `#look?${new URLSearchParams(part.filter(([, value]) => value !== undefined))}`;
}

/** An image is too large for an address, so the browser's history keeps it. */
export function goTo(query, image = null) {
  const address = image ? "#look?image" : addressOf(query);
  if (image || address !== location.hash) history.pushState(image, "", address);
}

/** The query, and a row to stand for it unless it is a served one. Null if there is none. */
export function currentQuery() {
  const given = new URLSearchParams(location.hash.split("?")[1]);
  const [id, text] = [given.get("id"), given.get("text")];
  if (id !== null) return { query: { id } };
  if (text !== null) return { query: { text }, stand: { id: "Your query", cells: { text } } };
  if (given.has("cells")) {
    const cells = JSON.parse(given.get("cells"));
    return { query: { cells }, stand: { id: "Your row", cells } };
  }
  if (!given.has("image") || !history.state) return null;
  const { name, image } = history.state;
  return { query: { image: image.split(",")[1] }, stand: { id: name, cells: {}, image } };
}
