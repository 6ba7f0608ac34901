// The frame around the views, and the keyboard.

import { conversationView } from "./conversation.js";
import { openKeys, openSearch, step } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { eventsView } from "./events.js";
import { icon } from "./icons.js";
import { inspector } from "./inspector.js";
import { noncesView } from "./nonces.js";
import { badge, button } from "./parts.js";
import { DETAILS, go, link, note, numberAt, place } from "./route.js";
import { load, run } from "./run.js";
import { timelineView } from "./timeline.js";
import { VERDICT_TONES, verdictView } from "./verdict.js";
import { wireView } from "./wire.js";
import { capital } from "./words.js";

const VIEWS = new Map([
  ["verdict", verdictView],
  ["conversation", conversationView],
  ["timeline", timelineView],
  ["wire", wireView],
  ["nonces", noncesView],
  ["events", eventsView],
]);

const tabs = h("nav", { "aria-label": "Views" });
const stage = h("main");
const panel = h("aside.inspector", { "aria-label": "Details" });
let shown = { name: null, from: null, view: null };

function show() {
  const given = place();
  const name = VIEWS.has(given.view) ? given.view : given.event ? "events" : "verdict";
  // A view stays as it is while details open beside it, unless a link asks for another part of it.
  const part = JSON.stringify([given.from, given.of, given.text]);
  if (
    name !== shown.name ||
    (name === "events" && part !== shown.part && !shown.view.contains(document.activeElement))
  ) {
    shown = { name, view: VIEWS.get(name)() };
    fill(stage, shown.view).scrollTop = 0;
    const tab = (each) =>
      link(
        "a",
        { view: each },
        icon(each === "verdict" ? run.summary.verdict : each),
        capital(each),
      );
    fill(tabs, [...VIEWS.keys()].map(tab));
    tabs.children[[...VIEWS.keys()].indexOf(name)].setAttribute("aria-current", "page");
    note({ view: name });
  } else if (numberAt("t") !== null && !DETAILS.some((sort) => sort in given)) {
    shown.view.seek?.(numberAt("t"));
  }
  shown.part = part;
  const sort = DETAILS.find((each) => each in given);
  fill(panel, sort && inspector(sort, numberAt(sort))).hidden = !sort;
  for (const old of stage.querySelectorAll(".chosen")) old.classList.remove("chosen");
  if (sort)
    stage.querySelector(`.stop[href="#${sort}=${numberAt(sort)}"]`)?.classList.add("chosen");
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  shown.view?.querySelector(".lanes")?.dispatchEvent(new Event("scroll"));
}

function switchTheme() {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

function stepFinding(direction) {
  const count = run.findings.length;
  if (count)
    go({
      finding: ((numberAt("finding") ?? (direction > 0 ? -1 : 0)) + direction + count) % count,
    });
}

function onKey(key) {
  const isTyping = key.target.matches("input:not([type=range], [type=checkbox]), select");
  const presses = key.key === " " && key.target.matches("button, input[type=checkbox], summary");
  if (
    isTyping ||
    presses ||
    key.ctrlKey ||
    key.metaKey ||
    key.altKey ||
    document.querySelector("dialog")
  )
    return;
  const view = [...VIEWS.keys()][Number(key.key) - 1];
  const action = {
    "/": openSearch,
    "?": openKeys,
    Escape: () => go({}),
    j: () => step(stage, 1),
    k: () => step(stage, -1),
    n: () => stepFinding(1),
    p: () => stepFinding(-1),
    t: switchTheme,
    ...(view && { [key.key]: () => go({ view }) }),
    ...shown.view.keys,
  }[key.key];
  if (!action) return;
  key.preventDefault();
  action();
}

function start() {
  const { verdict } = run.summary;
  document.title = `${capital(verdict)} · Onlooker`;
  const top = h(
    "header.top",
    link("a.brand", { view: "verdict" }, h("span.logo", icon("eye")), "Onlooker"),
    badge(verdict, VERDICT_TONES[verdict]),
    tabs,
    h(
      "button.find",
      { onclick: openSearch, "aria-label": "Search" },
      icon("search"),
      h("span", "Search"),
      h("kbd", "/"),
    ),
    button("Light or dark (t)", icon("theme"), switchTheme),
    button("Keys (?)", icon("undecided"), openKeys),
  );
  document.body.append(top, h(".split", stage, panel));
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  show();
}

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.addEventListener("change", () => setTheme(dark.matches));
setTheme(dark.matches);
load().then(start, (error) =>
  document.body.append(h("p.notice.bad", `The run could not be loaded: ${error.message}`)),
);
