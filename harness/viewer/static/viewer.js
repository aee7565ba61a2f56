// Keys, filters that apply at once, marks on what was searched for, and following a run.
"use strict";

const PULSE_MILLISECONDS = 2000;
const page = document.body.dataset.page;
const all = (selector) => [...document.querySelectorAll(selector)];
const follow = (selector) => document.querySelector(selector)?.click();

function moveInTable(step) {
  const links = all("a.case");
  const at = links.indexOf(document.activeElement);
  const next = links[at < 0 ? 0 : at + step];
  if (next) next.focus();
  else follow(step > 0 ? "[rel=next]" : "[rel=prev]");
}

function togglePrompts() {
  const prompts = all("details.prompt");
  const open = prompts.some((prompt) => !prompt.open);
  for (const prompt of prompts) prompt.open = open;
  sessionStorage.promptsOpen = open;
}

const actions = {
  j: () => (page === "cases" ? moveInTable(1) : follow("[rel=next]")),
  k: () => (page === "cases" ? moveInTable(-1) : follow("[rel=prev]")),
  ArrowRight: () => follow("[rel=next]"),
  ArrowLeft: () => follow("[rel=prev]"),
  p: togglePrompts,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.shiftKey && event.key.startsWith("Arrow")) return; // it extends a selection
  const target = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (Object.hasOwn(actions, event.key)) actions[event.key]();
  else if (target?.matches("input")) target.select();
  else if (target) target.click();
  else return;
  event.preventDefault();
});

document.addEventListener("change", (event) => {
  if (!event.target.matches("select")) return;
  const form = event.target.form;
  if (event.target.name === "task" && page === "cases") {
    // Another task may have other models and subgroups.
    for (const name of ["model", "versus", "subgroup"]) if (form.elements[name]) form.elements[name].value = "";
  }
  form.requestSubmit();
});

document.addEventListener("formdata", (event) => {
  for (const [name, value] of [...event.formData]) if (!value) event.formData.delete(name);
}, true);

document.addEventListener("click", (event) => {
  const isSelecting = !getSelection().isCollapsed;
  if (!event.target.closest("a") && !isSelecting) event.target.closest("#cases tr")?.querySelector("a.case")?.click();
});

function markSearch() {
  const words = new URLSearchParams(location.search).get("q")?.trim();
  if (!words || !CSS.highlights) return;
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const found = new Highlight();
  for (const text of all(".reasoning pre, .reply pre, .error pre").flatMap((pre) => [...pre.childNodes])) {
    for (const match of text.nodeValue?.matchAll(pattern) ?? []) {
      const range = new Range();
      range.setStart(text, match.index);
      range.setEnd(text, match.index + match[0].length);
      found.add(range);
    }
  }
  CSS.highlights.set("found", found);
}

// The run's page is replaced as the run goes on. A page that someone is reading stays, and offers to reload.
async function takePulse() {
  const shown = document.body.dataset;
  const pulse = await (await fetch(shown.pulse)).json();
  if (!pulse.state) return;
  if (page === "waiting") return location.reload();
  const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;
  document.querySelector("#state").replaceChildren(...parse(pulse.badge).childNodes);
  const isNewer = String(pulse.version) !== shown.version;
  if (page === "run" && (isNewer || pulse.state !== shown.state)) {
    const fresh = parse(await (await fetch(location.href)).text());
    document.querySelector("main").replaceWith(fresh.querySelector("main"));
    Object.assign(shown, { version: fresh.dataset.version, state: fresh.dataset.state });
  } else if (page !== "error") {
    document.querySelector("#stale").hidden = !isNewer;
  }
}

async function keepUp() {
  try {
    if (!document.hidden) await takePulse();
  } catch {
    document.querySelector("#state").textContent = "The viewer has been stopped";
    return;
  }
  setTimeout(keepUp, PULSE_MILLISECONDS);
}

if (sessionStorage.promptsOpen === "true") for (const prompt of all("details.prompt")) prompt.open = true;
if (page === "cases") document.getElementById(location.hash.slice(1) || "none")?.focus();
markSearch();
setTimeout(keepUp, PULSE_MILLISECONDS);
