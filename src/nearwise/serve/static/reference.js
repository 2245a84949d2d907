// The examples on the page about the API.
import { fill, html } from "./dom.js";

const LONGEST = 4000; // characters of a result

for (const form of document.querySelectorAll("form.example")) {
  const output = form.querySelector("pre");
  form.onsubmit = async (event) => {
    event.preventDefault();
    output.hidden = false;
    fill(output, "Running…");
    fill(output, await run(form).catch((error) => error.message));
  };
}

async function run({ dataset, elements: { path, body } }) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`./${path.value}`, {
    method: dataset.method,
    headers,
    body: body?.value,
  });
  const status = `${response.status} ${response.statusText}\n`;
  if (!response.headers.get("Content-Type")?.includes("json")) {
    const size = `${(await response.blob()).size.toLocaleString("en")} bytes`;
    return [status, html("a", { href: response.url }, `A file of ${size}`)];
  }
  const text = JSON.stringify(await response.json(), null, 2);
  return status + (text.length > LONGEST ? `${text.slice(0, LONGEST)}\n…` : text);
}
