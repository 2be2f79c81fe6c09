// The runs that are ticked for an overlay. They are kept by the browser, across pages and sweeps.

import { find } from "./parts.js";

const KEY = "optsweep.runs";
const chosen = () => new Set(JSON.parse(localStorage.getItem(KEY) ?? "[]"));
const boxes = () => document.querySelectorAll("[form=chosen]");

function show() {
  const [runs, link] = [[...chosen()], find("#basket a")];
  for (const box of boxes()) box.checked = runs.includes(box.value);
  find("#basket").hidden = !runs.length || !boxes().length;
  link.search = `run=${runs}`;
  link.textContent = `Overlay ${runs.length} run${runs.length === 1 ? "" : "s"}`;
}

function keep(runs) {
  localStorage.setItem(KEY, JSON.stringify([...runs]));
  show();
}

document.addEventListener("change", ({ target: box }) => {
  if (!box.matches("[form=chosen]")) return;
  const runs = chosen();
  runs[box.checked ? "add" : "delete"](box.value);
  keep(runs);
});
find("#basket button").addEventListener("click", () => keep([]));
document.addEventListener("updated", show);
for (const event of ["storage", "pageshow"]) addEventListener(event, show);
show();
