import { byId } from "./dom.js";

export async function request(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Start it again, and reload this page.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(refusal.detail);
}

export const api = async (...parts) => (await request(...parts)).json();

export function showError(error) {
  byId("error").textContent = error?.message ?? "";
  byId("error").hidden = !error;
}

/** A handler whose failure shows on the page, until the user's next action. */
export function action(work) {
  return async (...parts) => {
    showError(null);
    try {
      await work(...parts);
    } catch (error) {
      showError(error);
    }
  };
}

/** A function whose promise stays pending if it was called again meanwhile. */
export function latestOnly(work) {
  let calls = 0;
  return async (...parts) => {
    const own = ++calls;
    const result = await work(...parts);
    return own === calls ? result : new Promise(() => {});
  };
}
