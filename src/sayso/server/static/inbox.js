// Keeps a page up to date. Every page also works without it.
const INACTIVE_MS = 900; // long enough for a tap that was meant for what stood there before
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

function refresh() {
  for (const time of all("time[datetime]:not([title])")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
  for (const clock of all("[data-left]")) {
    // Counted from the server's figure, since this device's clock may be set wrongly.
    clock.deadline ??= Date.now() + clock.dataset.left * 1000;
    const seconds = Math.max(0, Math.floor((clock.deadline - Date.now()) / 1000));
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 1.5 * size) ?? [1, "s"];
    clock.textContent = `${Math.round(seconds / size)} ${unit} left`;
  }
  if (!byId("bulk")) return;
  const boxes = all(".card [type=checkbox]");
  const ticked = boxes.filter((box) => box.checked).length;
  byId("ticked").textContent = `${ticked} ticked`;
  byId("all").checked = ticked > 0 && ticked === boxes.length;
  byId("all").indeterminate = ticked > 0 && ticked < boxes.length;
}

function deactivateBriefly(element) {
  element.ariaBusy = "true";
  clearTimeout(element.timer);
  element.timer = setTimeout(() => (element.ariaBusy = null), INACTIVE_MS);
}

// A request that is shown keeps its place. A new card goes to the end.
function merge(page, isAnswer = false) {
  for (const fresh of all("[data-version]", page)) {
    const old = byId(fresh.id);
    const steps = old ? fresh.dataset.version - old.dataset.version : 1;
    if (steps < (isAnswer ? 0 : 1)) continue; // the answer to a decision can say more of the same version
    if (old) replace(old, fresh);
    else byId("cards").append(fresh);
    deactivateBriefly(fresh);
    byId("news").textContent = fresh.dataset.news;
  }
  refresh();
}

function replace(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  const { height } = old.getBoundingClientRect();
  const diffs = all("details", old);
  all("details", fresh).forEach((diff, n) => (diff.open = (diffs[n] ?? diff).open));
  old.replaceWith(fresh);
  if (fresh.matches(".card")) {
    // A closed card is cut to its old height. One that can still be approved must hide nothing, so it may grow.
    fresh.style[fresh.matches(".closed") ? "height" : "minHeight"] = `${height}px`;
    if (fresh.getBoundingClientRect().height > height + 1) all(`#${fresh.id} ~ .card`).forEach(deactivateBriefly);
  }
  for (const control of all("textarea[id], [type=checkbox][id]", old)) byId(control.id)?.replaceWith(control);
  if (focused) (focused.isConnected ? focused : fresh).focus({ preventScroll: true });
}

// A long poll. A hidden tab lets go of its connection, of which a browser has only six for a host.
async function follow(address) {
  for (;;) {
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const poll = new AbortController();
    document.addEventListener("visibilitychange", () => poll.abort(), { signal: poll.signal });
    const url = new URL(address, location);
    const shown = [...all("[data-open]:not(.closed)"), ...all("[data-open].closed").slice(-50)];
    for (const { dataset } of shown) url.searchParams.append("shown", `${dataset.open}.${dataset.version}`);
    if (!byId("cards") && !shown.length) return;
    try {
      // After a break, ask for an answer at once, so that the notice goes when the server is back.
      if (!byId("offline").hidden) url.searchParams.set("wait", 0);
      const response = await fetch(url, { signal: AbortSignal.any([poll.signal, AbortSignal.timeout(40000)]) });
      if ([401, 404].includes(response.status)) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      merge(parse(await response.text()));
      byId("offline").hidden = true;
      await sleep(100);
    } catch {
      if (!poll.signal.aborted) byId("offline").hidden = false;
      await sleep(1000);
    }
    poll.abort();
  }
}

async function sendInPlace(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  const page = parse(response ? await response.text() : "");
  form.ariaBusy = null;
  if (page.getElementById("cards")) {
    form.reset();
    merge(page, true);
  } else {
    alert(page.querySelector("[role=alert]")?.textContent ?? "The server did not answer. Your decision may not have arrived.");
  }
}

document.addEventListener("click", (event) => {
  if (event.target.closest("[aria-busy=true]") && event.target.closest("button, .button, .tick")) event.preventDefault();
});
document.addEventListener("submit", (event) => {
  event.target.ariaBusy = "true"; // the second half of a double click does nothing
  if (!("inPlace" in event.target.dataset)) return;
  event.preventDefault();
  sendInPlace(event.target, event.submitter);
});
document.addEventListener("change", ({ target }) => {
  if (target.id === "all") {
    for (const box of all(".card:not([aria-busy]) [type=checkbox]")) box.checked = target.checked;
  }
  refresh();
});
document.addEventListener("keydown", (event) => {
  // Safari ends a composition before its Enter arrives, and marks that key only by its code.
  if (event.key === "Enter" && event.keyCode === 229 && event.target.matches("input")) event.preventDefault();
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

refresh();
setInterval(refresh, 1000);
const live = document.querySelector("[data-follow]");
if (live) follow(live.dataset.follow);
