// Search, and the list of keys.

import { fill, h, soon } from "./dom.js";
import { icon } from "./icons.js";
import { describe, effectRow, empty, eventRow, fields, findingTone, section } from "./parts.js";
import { link } from "./route.js";
import { local, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { cut } from "./words.js";

const MOST = 6;
const KEYS = [
  ["1 to 6", "Go to a view"],
  ["/", "Search"],
  ["j, k", "Next and previous item; Enter opens it"],
  ["n, p", "Next and previous finding"],
  ["Esc", "Close the details"],
  ["Space", "Play or pause the timeline"],
  ["←, →", "Previous and next effect on the timeline"],
  ["+, -", "Zoom the timeline"],
  ["t", "Light or dark"],
];

function open(label, ...content) {
  const dialog = h("dialog", { "aria-label": label, onclose: () => dialog.remove() }, content);
  dialog.addEventListener(
    "click",
    ({ target }) => (target === dialog || target.closest("a")) && dialog.close(),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Move the focus to the next or the previous item under `root`. */
export function step(root, direction) {
  const stops = [...root.querySelectorAll(".stop")].filter((stop) => stop.getClientRects().length);
  const next = stops[Math.max(stops.indexOf(document.activeElement) + direction, 0)];
  next?.focus();
  next?.scrollIntoView({ block: "nearest" });
}

function hit(target, tone, verb, object) {
  return link(
    `a.effect.stop.${tone}`,
    target,
    h("span.dot"),
    h("span.verb", verb),
    h("span.object", cut(local(object), 200)),
  );
}

function results(text) {
  const has = (...words) => words.join(" ").toLowerCase().includes(text.toLowerCase());
  const group = (title, rows, render) =>
    rows.length > 0 && section(title, rows.slice(0, MOST).map(render));
  const events = async () => {
    const rows = await source.events({ text });
    const all = link(
      "a.effect.stop",
      { view: "events", text },
      icon("onward"),
      "All events that hold it",
    );
    return rows.length
      ? section("Events", h(".table.compact", rows.slice(0, MOST).map(eventRow)), all)
      : empty("No event holds it.");
  };
  return [
    /^\d+$/.test(text) && hit({ event: text }, "quiet", "event", text),
    group(
      "Findings",
      run.findings.filter((f) => has(f.summary, f.rule)),
      (f) => hit({ finding: f.id }, findingTone(f), f.rule, f.summary),
    ),
    group(
      "Claims",
      run.claims.filter((c) => has(c.tool, c.subject)),
      (c) => hit({ claim: c.id }, toneOf(c), c.tool, c.subject),
    ),
    group(
      "Effects",
      run.effects.filter((effect) => has(...describe(effect), effect.pid ?? "")),
      effectRow,
    ),
    soon(events),
  ];
}

export function openSearch() {
  const found = h(".results");
  const input = h("input", {
    type: "text",
    placeholder: "Search findings, claims, files, processes and bytes",
    "aria-label": "Search",
  });
  let waiting;
  input.addEventListener("input", () => {
    clearTimeout(waiting);
    waiting = setTimeout(() => fill(found, input.value.trim() && results(input.value.trim())), 150);
  });
  const dialog = open("Search", h(".query", icon("search"), input), found);
  dialog.addEventListener("keydown", (key) => {
    const direction = { ArrowDown: 1, ArrowUp: -1 }[key.key];
    if (direction) step(found, direction);
    else if (key.key === "Enter" && key.target === input) found.querySelector(".stop")?.click();
    else return;
    key.preventDefault();
  });
}

export function openKeys() {
  open(
    "Keys",
    h(".results", section("Keys", fields(KEYS.map(([keys, words]) => [h("kbd", keys), words])))),
  );
}
