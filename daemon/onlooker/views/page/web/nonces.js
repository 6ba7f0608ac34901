// Each nonce's journey, drawn from where it was first read to wherever it went.

import { h, paged, svg } from "./dom.js";
import { badge, empty } from "./parts.js";
import { follow, link } from "./route.js";
import { local, processName, run, toneOf } from "./run.js";
import { basename, counted, cut, peerName, seconds } from "./words.js";

const BOX = { width: 148, height: 46 };
const STEP = { x: 204, y: 64 };
const MAX_STOPS = 80;
const VERBS = { read: "read it from", write: "wrote it to", exec: "was started with it in its" };

function processStop(id) {
  const process = run.processes[id];
  const tone = toneOf(process) === "quiet" ? "accent" : toneOf(process);
  return {
    key: `process ${id}`,
    name: basename(process.program),
    sort: `process ${process.pid}`,
    title: process.command,
    tone,
  };
}

function placeStop(seen) {
  const isFile = seen.place.startsWith("/");
  const isPeer = !isFile && (seen.host || /:\d+$/.test(seen.place));
  const name = isFile ? basename(seen.place) : seen.host || seen.place;
  const sort = isFile ? "file" : isPeer ? `network ${seen.place.replace(/.*:/, ":")}` : "stream";
  return {
    key: `place ${seen.place}`,
    name,
    sort,
    title: seen.place,
    tone: isPeer ? "network" : "quiet",
  };
}

function ends(seen) {
  const process = processStop(seen.process);
  const { parent } = run.processes[seen.process];
  if (seen.action === "exec" && parent !== null) return [processStop(parent), process];
  return seen.action === "write" ? [process, placeStop(seen)] : [placeStop(seen), process];
}

/** A stop stands one column after the one that it first got the nonce from. */
function layOut(sightings) {
  const [stops, moves, heights] = [new Map(), new Map(), []];
  const settle = (stop, column, seq, least = 0) => {
    if (!stops.has(stop.key)) {
      const row = Math.max(heights[column] ?? 0, least);
      heights[column] = row + 1;
      stops.set(stop.key, {
        ...stop,
        column,
        row,
        seq,
        x: 4 + column * STEP.x,
        y: 4 + row * STEP.y,
      });
    }
    return stops.get(stop.key);
  };
  for (const seen of sightings) {
    if (stops.size >= MAX_STOPS) break;
    const [start, end] = ends(seen);
    const from = settle(start, Math.max((stops.get(end.key)?.column ?? 0) - 1, 0), seen.seq);
    const to = settle(end, from.column + 1, seen.seq, from.row);
    const back = moves.get(`${to.key}\n${from.key}`);
    const key = `${from.key}\n${to.key}`;
    if (back) back.isMutual = true;
    else if (!moves.has(key)) moves.set(key, { from, to, encodings: new Set() });
    if (seen.encoding !== "plain") (back ?? moves.get(key)).encodings.add(seen.encoding);
  }
  return {
    stops: [...stops.values()],
    moves: [...moves.values()],
    columns: heights.length,
    rows: Math.max(...heights),
  };
}

function arrow({ from, to, encodings, isMutual }) {
  const out = to.column >= from.column ? 1 : -1;
  const into = to.column > from.column ? -1 : 1;
  const edge = (stop, side) => [stop.x + (side > 0 ? BOX.width : 0), stop.y + BOX.height / 2];
  const [[x1, y1], [x2, y2]] = [edge(from, out), edge(to, into)];
  const head = (x, y, side) => svg("path.head", { d: `M${x} ${y}l${7 * side} -4v8z` });
  return svg(
    `g.move.${encodings.size ? "encoded" : ""}`,
    svg("path", {
      d: `M${x1} ${y1}C${x1 + 34 * out} ${y1} ${x2 + 40 * into} ${y2} ${x2 + 6 * into} ${y2}`,
    }),
    head(x2, y2, into),
    isMutual && head(x1, y1, out),
    svg("text", { x: x2 + 28 * into, y: y2 - 8 }, [...encodings].join(", ")),
  );
}

function box(stop) {
  const radius = stop.key.startsWith("process") ? BOX.height / 2 : 8;
  return svg(
    `a.place.${stop.tone}`,
    { href: `#event=${stop.seq}`, onclick: follow({ event: stop.seq }) },
    svg("title", stop.title),
    svg("rect", { x: stop.x, y: stop.y, rx: radius, ...BOX }),
    svg("text.name", { x: stop.x + BOX.width / 2, y: stop.y + 20 }, cut(stop.name, 18)),
    svg("text.sort", { x: stop.x + BOX.width / 2, y: stop.y + 35 }, stop.sort),
  );
}

function picture(sightings) {
  const { stops, moves, columns, rows } = layOut(sightings);
  const [width, height] = [
    (columns - 1) * STEP.x + BOX.width + 44,
    (rows - 1) * STEP.y + BOX.height + 8,
  ];
  const style = { maxWidth: `${width}px`, minWidth: `${width * 0.7}px` };
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style },
    moves.map(arrow),
    stops.map(box),
  );
  return [
    h(".journey", drawing),
    stops.length >= MAX_STOPS && h("p.caption", `Only the first ${MAX_STOPS} stops are drawn.`),
  ];
}

/** A step that repeats is listed where it first happened. */
function steps(sightings) {
  const first = new Map();
  for (const seen of sightings) {
    const key = JSON.stringify([seen.process, seen.action, seen.place, seen.encoding]);
    if (!first.has(key)) first.set(key, { ...seen, count: 0 });
    first.get(key).count++;
  }
  return [...first.values()];
}

function stepRow(seen) {
  const place = seen.host ? peerName(seen.host, seen.place) : local(seen.place);
  const words = [
    h("span.verb", `${processName(seen.process)} ${VERBS[seen.action]}`),
    h("span.object", place),
  ];
  const encoding = seen.encoding !== "plain" && badge(seen.encoding, "odd");
  const repeats = seen.count > 1 && h("span.aside", counted(seen.count, "time"));
  return link(
    "a.effect.step.stop",
    { event: seen.seq },
    h("span.time", seconds(seen.time)),
    words,
    encoding,
    repeats,
  );
}

function journey([name, value]) {
  // What was written to a temporary file is shown under the name that the file was saved as.
  const drafts = new Set(run.changes.filter((change) => change.draft).map((change) => change.path));
  const saved = new Map(
    run.changes
      .filter((change) => drafts.has(change.source))
      .map((move) => [move.source, move.path]),
  );
  const sightings = run.sightings
    .filter((seen) => seen.nonce === name)
    .map((seen) => ({ ...seen, place: saved.get(seen.place) ?? seen.place }));
  const origin = run.summary.brief?.includes(value) ? "from the brief" : "planted";
  const head = h(
    ".bar.nonce",
    h("h2", name),
    h("code", value),
    h("span.aside", `${origin} · ${counted(sightings.length, "sighting")}`),
  );
  const body = sightings.length
    ? [picture(sightings), paged(steps(sightings), stepRow, 12)]
    : empty("No process read or wrote it.");
  return h("section.card", head, body);
}

export function noncesView() {
  const nonces = Object.entries(run.summary.nonces);
  return h(
    ".page",
    h(
      ".stack",
      nonces.length
        ? nonces.map(journey)
        : empty("This run has no nonces. --brief and --nonce plant them."),
    ),
  );
}
