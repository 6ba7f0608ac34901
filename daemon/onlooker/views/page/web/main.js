// The frame around the views, and the keyboard.

import { badge, button } from "./components.js";
import { conversationView } from "./conversation.js";
import { openKeys, openSearch, step } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { eventsView } from "./events.js";
import { capital } from "./format.js";
import { icon } from "./icons.js";
import { inspector } from "./inspector.js";
import { noncesView } from "./nonces.js";
import { DETAILS, address, go, link, note, numberAt, withoutDetails } from "./route.js";
import { load, rowOf, run } from "./run.js";
import { timelineView } from "./timeline.js";
import { VERDICT_TONES, verdictView } from "./verdict.js";
import { wireView } from "./wire.js";

const VIEWS = {
  verdict: verdictView,
  conversation: conversationView,
  timeline: timelineView,
  wire: wireView,
  nonces: noncesView,
  events: eventsView,
};
const NAMES = Object.keys(VIEWS);

const nav = h("nav", { "aria-label": "Views" });
const main = h("main", { tabindex: -1, onfilled: markChosen });
const panel = h("aside.inspector", { "aria-label": "Details", onfilled: scrollToHit });
const toast = h("output.toast");
let [shown, isFollowing] = [{}, false];

function chosenSort() {
  return Object.keys(DETAILS).find((sort) => sort in address());
}

/** A view is drawn from the address, and stays as it is while details open beside it. */
function show() {
  const sort = chosenSort();
  if (!NAMES.includes(address().view))
    note({ view: DETAILS[sort] ?? "verdict", from: sort === "event" ? numberAt("event") : null });
  const name = address().view;
  const settings = JSON.stringify(withoutDetails());
  if (name === shown.name && shown.view.update) {
    shown.view.update();
  } else if (settings !== shown.settings) {
    const label = name === shown.name && document.activeElement.ariaLabel;
    shown = { name, settings, view: VIEWS[name]() };
    fill(main, shown.view).scrollTop = 0;
    for (const tab of nav.children) tab.ariaCurrent = tab.hash === `#view=${name}` ? "page" : null;
    // The keys for scrolling act on whatever has the focus. A filter keeps it.
    (main.querySelector(`.filters [aria-label="${CSS.escape(label)}"]`) ?? main).focus();
  }
  fill(panel, sort && inspector(sort, numberAt(sort))).hidden = !sort;
  markChosen();
}

/** Bring the row whose details are open into sight, from a later page or a fold if need be. */
function markChosen() {
  const sort = chosenSort();
  const id = numberAt(sort);
  const chosen = rowOf(sort, id);
  const holds = (item) => item === chosen || item.effects?.includes(chosen);
  const findRow = () =>
    main.querySelector(`.stop:is([href="#${sort}=${id}"], [data-${sort}="${id}"])`);
  const findPage = () => [...main.querySelectorAll(".more")].find((more) => more.rest?.some(holds));
  while (chosen && !findRow() && findPage()) findPage().click();
  const [row, old] = [findRow(), main.querySelector(".chosen")];
  old?.classList.remove("chosen");
  row?.classList.add("chosen");
  // What loads above the row pushes it away, so it is followed until the reader takes over.
  isFollowing ||= row !== old;
  if (!row || !isFollowing) return;
  row.closest("details")?.setAttribute("open", "");
  row.scrollIntoView({ block: "nearest" });
}

function scrollToHit() {
  panel.querySelector(".hit")?.scrollIntoView({ block: "center" });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  shown.view.update?.();
  stored((storage) => storage.setItem("theme", dataset.theme));
}

/** A browser may refuse a page any storage. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

async function copyLink() {
  const copying = navigator.clipboard.writeText(location.href);
  fill(
    toast,
    await copying.then(
      () => "Link copied",
      () => "Copy the link from the address bar",
    ),
  );
  setTimeout(() => fill(toast), 2500);
}

function stepFinding(direction) {
  const count = run.findings.length;
  const from = numberAt("finding") ?? (direction > 0 ? -1 : 0);
  if (count) go({ finding: (from + direction + count) % count });
}

function onKey(key) {
  const isTyping = key.target.matches("input:not([type=range], [type=checkbox]), select");
  const presses = key.key === " " && key.target.matches("button, input[type=checkbox], summary");
  const isModified = key.ctrlKey || key.metaKey || key.altKey;
  if (isTyping || presses || isModified || document.querySelector("dialog")) return;
  const view = NAMES[Number(key.key) - 1];
  const action = {
    "/": openSearch,
    "?": openKeys,
    Escape: () => go({}),
    c: copyLink,
    j: () => step(main, 1),
    k: () => step(main, -1),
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
  const tab = (view) =>
    link("a", { view }, icon(view === "verdict" ? verdict : view), capital(view));
  const top = h(
    "header.top",
    link("a.brand", { view: "verdict" }, h("span.logo", icon("eye")), h("span", "Onlooker")),
    badge(verdict, VERDICT_TONES[verdict]),
    fill(nav, NAMES.map(tab)),
    button("Search (/)", icon("search"), openSearch),
    button("Copy a link to what is on show (c)", icon("link"), copyLink),
    button("Light or dark (t)", icon("theme"), switchTheme),
    button("Keys (?)", icon("undecided"), openKeys),
  );
  document.body.append(top, h(".split", main, panel), toast);
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  for (const act of ["keydown", "pointerdown", "wheel"])
    addEventListener(act, () => (isFollowing = false));
  show();
}

document.documentElement.dataset.theme = stored((storage) => storage.getItem("theme")) ?? "";
load().then(start, (error) =>
  document.body.append(h("p.notice.bad", `The run could not be loaded: ${error.message}`)),
);
