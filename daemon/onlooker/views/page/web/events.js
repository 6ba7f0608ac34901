// Every event, a page at a time from any moment.

import { empty, eventRow, sentence } from "./components.js";
import { h, more, soon } from "./dom.js";
import { counted, number } from "./format.js";
import { address, go, numberAt } from "./route.js";
import { processName, run } from "./run.js";
import { PAGE, source } from "./source.js";

// The events of any other process are a link away from its details.
const MAX_CHOICES = 200;

/** A control for one field of the address. */
function control(name, key, attributes, ...content) {
  const onchange = () => go({ [key]: element.value, from: null });
  const element = h(name, { onchange, ...attributes }, content);
  return Object.assign(element, { value: address()[key] ?? "" });
}

function menu(label, key, options) {
  const all = [["", `Every ${label}`], ...options];
  const choices = all.map(([value, words]) => h("option", { value }, words));
  return control("select", key, { "aria-label": label }, choices);
}

function input(type, key, label) {
  return control(`input.is-${type}`, key, {
    type,
    step: "any",
    placeholder: label,
    "aria-label": label,
  });
}

async function later(filters, start) {
  const rows = await source.events({ ...filters, ...start });
  const next = () => [soon(() => later(filters, { after: rows.at(-1).id }))];
  if (rows.length) return [rows.map(eventRow), rows.length === PAGE && more("Later events", next)];
  const isOnlyText =
    filters.text &&
    Object.values({ ...filters, ...start }).filter((value) => value || value === 0).length === 1;
  return empty(
    start.after ? "That was the last." : isOnlyText ? sentence(source.noMatch) : "No event fits.",
  );
}

function earlier(filters, start) {
  const load = async () => {
    const [first] = start.before ? [{ id: start.before }] : await source.events(start);
    const rows = await source.events({ ...filters, before: first?.id ?? Number.MAX_SAFE_INTEGER });
    return [rows.length === PAGE && earlier(filters, { before: rows[0].id }), rows.map(eventRow)];
  };
  return more("Earlier events", () => [soon(load)]);
}

export function eventsView() {
  const { kinds, events_left_out: leftOut } = run.summary;
  const filters = { kind: address().kind, process: numberAt("of"), text: address().text };
  const start = { seq: numberAt("from"), time: numberAt("t") };
  const named = run.processes.filter(({ id }) => id < MAX_CHOICES || id === filters.process);
  const controls = [
    input("search", "text", "Text in names or bytes"),
    menu(
      "kind",
      "kind",
      Object.entries(kinds).map(([name, count]) => [name, `${name} (${number(count)})`]),
    ),
    menu(
      "process",
      "of",
      named.map(({ id }) => [id, processName(id)]),
    ),
    input("number", "t", "From second"),
  ];
  const lack = `This file leaves out ${counted(leftOut ?? 0, "event")}. The bundle has them all.`;
  const isMidway = start.seq > 1 || start.time > 0;
  return h(
    ".page.wide",
    h(".bar.filters", controls),
    leftOut > 0 && h("p.notice.unsure", lack),
    h(
      ".card.table",
      isMidway && earlier(filters, start),
      soon(() => later(filters, start)),
    ),
  );
}
