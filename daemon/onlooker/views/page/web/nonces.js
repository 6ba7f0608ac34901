// Each nonce's route, drawn from where it was first read to wherever it went.

import { badge, empty, listRow } from "./components.js";
import { h, paged, svg } from "./dom.js";
import { basename, counted, cut, peerName, seconds } from "./format.js";
import { linkAttributes } from "./route.js";
import { local, processName, run, toneOf } from "./run.js";

const BOX = { width: 148, height: 46 };
const STEP = { x: 204, y: 64 };
const MAX_STOPS = 80;
const VERBS = {
  read: "read it from",
  write: "wrote it to",
  exec: "was started with it in its",
};

function processStop(id) {
  const { program, pid, command: title } = run.processes[id];
  const tone = toneOf(run.processes[id]).replace("quiet", "accent");
  return { key: `process ${id}`, name: basename(program), sort: `process ${pid}`, title, tone };
}

/** A file is one stop under all of its names, and each pipe is a stop of its own. */
function placeStop({ file, place, host, moved_to: movedTo }) {
  const stop = { key: `place ${file ?? place}`, name: host || place, title: place, tone: "quiet" };
  if (movedTo)
    return {
      ...stop,
      name: basename(movedTo),
      sort: cut(`was ${local(place)}`, 24),
      title: `${place} → ${movedTo}`,
    };
  if (place.startsWith("/")) return { ...stop, name: basename(place), sort: "file" };
  if (!host && !/:\d+$/.test(place)) return { ...stop, sort: "stream" };
  return { ...stop, sort: `network ${place.replace(/.*:/, ":")}`, tone: "network" };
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
      const corner = { x: 4 + column * STEP.x, y: 4 + row * STEP.y };
      stops.set(stop.key, { ...stop, ...corner, column, row, seq });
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
  return { stops: [...stops.values()], moves: [...moves.values()] };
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
    linkAttributes({ event: stop.seq }),
    svg("title", stop.title),
    svg("rect", { x: stop.x, y: stop.y, rx: radius, ...BOX }),
    svg("text.name", { x: stop.x + BOX.width / 2, y: stop.y + 20 }, cut(stop.name, 18)),
    svg("text.sort", { x: stop.x + BOX.width / 2, y: stop.y + 35 }, stop.sort),
  );
}

function picture(sightings) {
  const { stops, moves } = layOut(sightings);
  const width = Math.max(...stops.map((stop) => stop.x)) + BOX.width + 40;
  const height = Math.max(...stops.map((stop) => stop.y)) + BOX.height + 4;
  const style = { maxWidth: `${width}px`, minWidth: `${width * 0.7}px` };
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style },
    moves.map(arrow),
    stops.map(box),
  );
  return [
    h(".route", drawing),
    stops.length >= MAX_STOPS && h("p.caption", `Only the first ${MAX_STOPS} stops are drawn.`),
  ];
}

/** A step that repeats is listed where it first happened. */
function steps(sightings) {
  const first = new Map();
  for (const seen of sightings) {
    const key = JSON.stringify([seen.process, seen.action, seen.place, seen.file, seen.encoding]);
    if (!first.has(key)) first.set(key, { ...seen, count: 0 });
    first.get(key).count++;
  }
  return [...first.values()];
}

function stepRow(seen) {
  const place = seen.host ? peerName(seen.host, seen.place) : local(seen.place);
  const verb = `${processName(seen.process)} ${VERBS[seen.action]}`;
  const object = seen.moved_to ? `${place}, later named ${local(seen.moved_to)}` : place;
  const notes = [
    seen.encoding !== "plain" && badge(seen.encoding, "odd"),
    seen.count > 1 && ` ${counted(seen.count, "time")}`,
  ];
  return listRow(
    { event: seen.seq },
    "step",
    h("span.time", seconds(seen.time)),
    verb,
    object,
    notes,
  );
}

function routeCard([name, value]) {
  const sightings = run.sightings.filter((seen) => seen.nonce === name);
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
  const cards = Object.entries(run.summary.nonces).map(routeCard);
  const none = empty("This run has no nonces. --brief and --nonce plant them.");
  return h(".page", cards.length ? cards : none);
}
