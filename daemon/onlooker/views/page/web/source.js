// Where the record comes from: the server, or the page itself. Both answer the same questions.

import { queryString } from "./route.js";

export const PAGE = 100;

async function get(name) {
  const response = await fetch(name).catch(() => {
    throw new Error("`onlooker replay` has stopped. Start it again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const served = {
  run: () => get("run"),
  output: () => get("output"),
  content: (id) => get(`content/${id}`),
  diff: (ids) => get(`diff/${ids.join("/")}`),
  event: (seq) => get(`event/${seq}`),
  events: (filters) => get(`events?${queryString(filters)}`),
  noMatch: "No event holds it, in any mix of upper and lower case.",
};

function embedded({ run, output, contents, diffs, events }) {
  /** A text that several calls carried counts for the one in which it ends. */
  function holding(text) {
    const tails = new Map();
    return events.filter(({ pid, kind, path, data, details }) => {
      const stream = `${pid} ${kind} ${path}`;
      const bytes = (tails.get(stream) ?? "") + (data ?? "").toLowerCase();
      tails.set(stream, bytes.slice(Math.max(bytes.length - text.length + 1, 0)));
      const { argv = [], environment = {}, target, source, address, reason } = details;
      const variables = Object.entries(environment).map((pair) => pair.join("="));
      const names = [path, target, source, address, reason, argv.join(" "), ...variables];
      return bytes.includes(text) || names.join("\0").toLowerCase().includes(text);
    });
  }

  function page({ after = 0, before, time, seq, kind, process, text }) {
    if ((seq ?? time ?? null) !== null) {
      const first = events.find((row) => (seq ? row.seq >= seq : row.time >= time));
      after = first ? first.id - 1 : Infinity;
    }
    const found = (text ? holding(text.toLowerCase()) : events).filter(
      (row) =>
        (before ? row.id < before : row.id > after) &&
        (!kind || row.kind === kind) &&
        ((process ?? null) === null || row.process === process),
    );
    return before ? found.slice(-PAGE) : found.slice(0, PAGE);
  }

  function event(seq) {
    const before = events.findLast((row) => row.seq <= seq);
    const isSure =
      before?.seq === seq || (!run.summary.events_left_out && seq < events.at(-1)?.seq);
    return before && isSure ? events.find((row) => row.seq === before.seq) : null;
  }

  return {
    run: async () => run,
    output: async () => output,
    content: async (id) => contents[id],
    diff: async (ids) => diffs[ids.join("/")] ?? null,
    event: async (seq) => event(seq),
    events: async (filters) => page(filters),
    noMatch:
      "No event in this file holds it. A file masks secrets and may leave bytes out, so only " +
      "`onlooker events BUNDLE --contains TEXT` can rule it out.",
  };
}

const record = JSON.parse(document.getElementById("record").textContent);

export const source = record ? embedded(record) : served;
