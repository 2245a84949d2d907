import { action, api, request, showError } from "./api.js";
import { byId, choose, counted, html } from "./dom.js";
import { startLook } from "./look.js";
import { startReview } from "./review.js";
import { startTeach } from "./teach.js";
import { showVerdict } from "./verdict.js";

const POLL_MS = 300;

async function start() {
  const about = await api("about");
  const [look, ask, review] = [startLook(about), startTeach(about, onStatus), startReview(about)];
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
    if (!status.fitting && !byId("look-view").hidden) await look.refresh(status);
  }

  async function route() {
    const [name, parameters] = location.hash.slice(1).split("?");
    const offered = { teach: about.answers_file, review: about.matches };
    const view = offered[name] ? name : "look";
    const wasLooking = !byId("look-view").hidden;
    for (const own of ["look", "teach", "review"]) byId(`${own}-view`).hidden = own !== view;
    choose(document.querySelector("nav"), (link) => link.hash.startsWith(`#${view}`));
    if (view === "teach") return ask(about.matches && parameters === "doubts");
    if (view === "look" && wasLooking) return look.open();
    const status = await api("status");
    onStatus(status);
    await (view === "review" ? review() : look.refresh(status));
  }

  document.title = `${about.title} · nearwise`;
  byId("title").textContent = `${about.title} · ${counted(about.n_rows, "row")}`;
  document.querySelector("nav").classList.toggle("unused", !about.answers_file);
  byId("review-link").hidden = byId("download-matches").hidden = !about.matches;
  byId("download").onclick = action(() => download("model", "model.nw"));
  byId("download-matches").onclick = action(() => download("matches.csv", "matches.csv"));
  window.onpopstate = action(route);
  await route();
}

async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  html("a", { href, download: name }).click();
}

action(start)();
