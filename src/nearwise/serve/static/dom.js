// Every element is built here, and a string only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  fill(node, children);
  return node;
}

/** If the focus was inside, it goes to the new element with the same data-key, or else to `node`. */
export function fill(node, ...children) {
  const focused = node !== document.activeElement && node.contains(document.activeElement);
  const key = document.activeElement?.dataset?.key;
  node.replaceChildren(...children.flat(3).filter(Boolean));
  if (!focused) return;
  const keyed = [...node.querySelectorAll("[data-key]:not(:disabled)")];
  const next = keyed.find((own) => own.dataset.key === key);
  if (!next) node.tabIndex = -1;
  (next ?? node).focus({ preventScroll: true });
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Mark the child of a switch for which `isChosen` holds. */
export function choose(group, isChosen) {
  for (const option of group.children) option.setAttribute("aria-current", isChosen(option));
}

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const percent = (share) => `${Math.round(100 * share)}%`;
