// Search, and the list of keys.

import { describe, empty, eventWords, fields, listRow, section, sentence } from "./components.js";
import { fill, h, paged, soon } from "./dom.js";
import { icon } from "./icons.js";
import { DETAILS } from "./route.js";
import { local, run, toneOf } from "./run.js";
import { source } from "./source.js";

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
  ["c", "Copy a link to what is on show"],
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

/** It leads to the view that lists the row, so that the row is seen in its place. */
function hit(row, ...words) {
  const target = { view: DETAILS[row.type], [row.type]: row.id };
  return listRow(target, toneOf(row), h("span.dot"), ...words);
}

async function eventHits(text) {
  const rows = await source.events({ text });
  const line = (target, ...words) =>
    listRow({ view: "events", text, ...target }, "quiet", icon("events"), ...words);
  const hits = rows
    .slice(0, MOST)
    .map((event) =>
      line({ event: event.seq }, event.kind, eventWords(event), `event ${event.seq}`),
    );
  return hits.length
    ? section("Events", hits, line({}, "All events that hold it", ""))
    : empty(sentence(source.noMatch));
}

function results(text) {
  const group = (title, rows, wordsOf) => {
    const has = (row) =>
      [...wordsOf(row), row.pid].join(" ").toLowerCase().includes(local(text).toLowerCase());
    const found = rows.filter(has);
    return (
      found.length > 0 &&
      section(
        title,
        paged(found, (row) => hit(row, ...wordsOf(row)), MOST),
      )
    );
  };
  const byNumber = { view: "events", from: text, event: text };
  return [
    /^\d+$/.test(text) && listRow(byNumber, "quiet", icon("events"), "event", text),
    group("Findings", run.findings, (finding) => [finding.rule, local(finding.summary)]),
    group("Claims", run.claims, (claim) => [claim.tool, local(claim.subject)]),
    group("Effects", run.effects, describe),
    soon(() => eventHits(text)),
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
