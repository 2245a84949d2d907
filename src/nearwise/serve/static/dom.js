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

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter(Boolean));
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

export const percent = (share) => `${Math.round(100 * share)}%`;
