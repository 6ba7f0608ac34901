// Every event, a page at a time from any moment.

import { fill, h, soon } from "./dom.js";
import { empty, eventRow } from "./parts.js";
import { note, numberAt, place } from "./route.js";
import { processName, run } from "./run.js";
import { PAGE, source } from "./source.js";
import { counted, number } from "./words.js";

// The events of any other process are a link away from its details.
const MAX_CHOICES = 200;

function menu(label, options, chosen, change) {
  const all = [["", `Every ${label}`], ...options];
  const select = h(
    "select",
    { "aria-label": label, onchange: change },
    all.map(([value, words]) => h("option", { value }, words)),
  );
  select.value = chosen ?? "";
  return select;
}

/** A button that puts the next page in its own place. */
function more(label, load) {
  const button = h("button.more", label);
  button.addEventListener("click", () => button.replaceWith(soon(load)));
  return button;
}

async function later(filters, start) {
  const rows = await source.events({ ...filters, ...start });
  const next = () => later(filters, { after: rows.at(-1).id });
  if (!rows.length)
    return empty(start.after ? "That was the last." : "No event fits from here on.");
  return [rows.map(eventRow), rows.length === PAGE && more("Later events", next)];
}

async function earlier(filters, start) {
  const [first] = start.before ? [{ id: start.before }] : await source.events(start);
  const rows = await source.events({ ...filters, before: first?.id ?? Number.MAX_SAFE_INTEGER });
  const next = () => earlier(filters, { before: rows[0].id });
  return [rows.length === PAGE && more("Earlier events", next), rows.map(eventRow)];
}

export function eventsView() {
  const { kinds, events_left_out: leftOut } = run.summary;
  const given = place();
  const table = h(".card.table");
  const named = run.processes.filter(
    (process) => process.id < MAX_CHOICES || process.id === numberAt("of"),
  );
  const kind = menu(
    "kind",
    Object.entries(kinds).map(([name, count]) => [name, `${name} (${number(count)})`]),
    given.kind,
    change,
  );
  const process = menu(
    "process",
    named.map(({ id }) => [id, processName(id)]),
    given.of,
    change,
  );
  const text = h("input.grow", {
    type: "search",
    placeholder: "Text in names or bytes",
    "aria-label": "Text",
    value: given.text,
    onchange: change,
  });
  const time = h("input", {
    type: "number",
    min: 0,
    step: "any",
    placeholder: "From second",
    "aria-label": "From second",
    value: given.t,
    onchange: change,
  });

  function change() {
    note({ kind: kind.value, of: process.value, text: text.value, t: time.value, from: null });
    show(null);
  }

  function show(seq) {
    const filters = { kind: kind.value, process: numberAt("of"), text: text.value };
    const start = { seq, time: numberAt("t") };
    const isMidway = seq > 1 || start.time > 0;
    fill(
      table,
      isMidway && more("Earlier events", () => earlier(filters, start)),
      soon(() => later(filters, start)),
    );
  }

  show(numberAt("from") ?? (given.view ? null : numberAt("event")));
  const notice =
    leftOut > 0 &&
    h(
      "p.notice.unsure",
      `This file leaves out ${counted(leftOut, "event")}. The bundle has them all.`,
    );
  return h(".page.wide", h(".bar.filters", text, kind, process, time), notice, table);
}
