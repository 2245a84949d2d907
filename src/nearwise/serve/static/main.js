import { action, api, request, showError } from "./api.js";
import { byId, choose, html } from "./dom.js";
import { startLook } from "./look.js";
import { startReview } from "./review.js";
import { startTeach } from "./teach.js";
import { showVerdict } from "./verdict.js";

const POLL_MS = 300;

async function start() {
  const about = await api("about");
  const [look, ask, review] = [startLook(about), startTeach(about, onStatus), startReview()];
  let timer = null;

  function onStatus(status) {
    showVerdict(status);
    byId("download").disabled = !status.has_model;
    clearTimeout(timer);
    timer = status.fitting ? setTimeout(() => poll(timer).catch(showError), POLL_MS) : null;
  }

  async function poll(own) {
    const status = await api("status");
    if (own !== timer) return; // An answer has brought a newer status meanwhile.
    onStatus(status);
    if (!status.fitting && !byId("look-view").hidden) await look(status);
  }

  async function route() {
    const offered = { "#teach": about.answers_file, "#review": about.matches };
    const view = offered[location.hash] ? location.hash.slice(1) : "look";
    for (const name of ["look", "teach", "review"]) byId(`${name}-view`).hidden = name !== view;
    choose(document.querySelector("nav"), (link) => link.hash === `#${view}`);
    if (view === "teach") return ask();
    const status = await api("status");
    onStatus(status);
    await (view === "review" ? review() : look(status));
  }

  document.title = `${about.title} · nearwise`;
  byId("title").textContent = `${about.title} · ${about.n_rows.toLocaleString()} rows`;
  byId("teach-link").hidden = !about.answers_file;
  byId("review-link").hidden = !about.matches;
  byId("download").onclick = action(download);
  window.onhashchange = action(route);
  await route();
}

async function download() {
  const href = URL.createObjectURL(await (await request("model")).blob());
  html("a", { href, download: "model.nw" }).click();
}

action(start)();
