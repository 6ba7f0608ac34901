// Two contents, line by line, with the characters that differ marked. The index aligns the lines.

import { bytesView, hexView, isBinary, notices, toBytes, wholeView } from "./bytes.js";
import { empty, tabs } from "./components.js";
import { h, lazy, paged, soon } from "./dom.js";
import { counted, cut, number } from "./format.js";
import { run } from "./run.js";
import { source } from "./source.js";

const CONTEXT = 3;
const MAX_LINE = 2000;
const NO_FILE = { data: "", unknown: [], note: null };
const TONES = { "-": "removed", "+": "added", " ": "" };

/** How much two sequences have in common at their starts, and at their ends. */
function shared(old, fresh) {
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  return [head, tail];
}

/** `runs` are the lines that both have. A changed line has the one in its place as `other`. */
function rowsOf(texts, runs) {
  const [old, fresh] = texts.map((text) => text.match(/[^\n]*\n|[^\n]+/g) ?? []);
  const rows = [];
  let [from, start] = [0, 0];
  for (const [to, end, length] of runs) {
    const [gone, come] = [old.slice(from, to), fresh.slice(start, end)];
    gone.forEach((text, n) =>
      rows.push({ sign: "-", text, at: [from + n + 1, ""], other: come[n] }),
    );
    come.forEach((text, n) =>
      rows.push({ sign: "+", text, at: ["", start + n + 1], other: gone[n] }),
    );
    [from, start] = [to + length, end + length];
    const head = to || end ? CONTEXT : 0;
    const skipped = length - head - (from < old.length || start < fresh.length ? CONTEXT : 0);
    const same = (first, last) =>
      old
        .slice(to + first, to + last)
        .map((text, n) => ({ sign: " ", text, at: [to + first + n + 1, end + first + n + 1] }));
    rows.push(
      ...(skipped > 1
        ? [...same(0, head), { skipped }, ...same(head + skipped, length)]
        : same(0, length)),
    );
  }
  return rows;
}

function marked(text, other) {
  const letters = [...text];
  const [head, tail] = shared(letters, [...other]);
  const part = (from, to) => letters.slice(from, to).join("");
  const differing = part(head, letters.length - tail).replace("\n", "\\n");
  return [
    head > 200 ? `…${part(head - 80, head)}` : part(0, head),
    differing && h("mark", cut(differing, MAX_LINE)),
    cut(part(letters.length - tail).replace("\n", ""), 200),
  ];
}

function lineView({ sign, text, at, other, skipped }) {
  if (skipped) return h(".line.skipped", counted(skipped, "line"), " the same");
  const words = other ? marked(text, other) : cut(text.replace("\n", ""), MAX_LINE);
  const numbers = at.map((each) => h("span.number", each));
  return h(`.line.${TONES[sign]}`, numbers, h("span.sign", sign), h("span.text", words));
}

function hexPair(texts, names) {
  const sides = texts.map(toBytes);
  const [first] = shared(...sides);
  const start = Math.max((first >> 4) - 2, 0) << 4;
  const classOf = (offset) => (sides[0][offset] === sides[1][offset] ? "" : "differs");
  return [
    h("p.caption", `They first differ at byte ${number(first)} (0x${first.toString(16)}).`),
    sides.map((bytes, n) => [h("h4", names[n]), hexView(bytes, classOf, start, start + 160)]),
  ];
}

function legend(names) {
  return h(".legend", h("span.removed", `− ${names[0]}`), h("span.added", `+ ${names[1]}`));
}

function fullView(texts, runs, names) {
  if (texts[0] === texts[1]) return empty("Their bytes, as shown, are the same.");
  const forms = {
    Diff: () => h(".diff.code", paged(rowsOf(texts, runs), lineView, 400)),
    Hex: () => hexPair(texts, names),
    Whole: () => texts.map((text, n) => [h("h4", names[n]), bytesView(text)]),
  };
  const [choices, body] = tabs(forms, texts.some(isBinary) ? "Hex" : "Diff");
  return h(".difference", h(".bar", legend(names), choices), body);
}

/** Only the lines that differ, and few of those. It may stand inside a link, so has no button. */
function briefView(texts, runs, names) {
  if (texts.some(isBinary) || texts[0] === texts[1]) return null;
  const rows = rowsOf(texts, runs).filter((row) => TONES[row.sign]);
  const rest =
    rows.length > 6 && h(".line.skipped", `and ${counted(rows.length - 6, "line")} more`);
  return [h(".diff.code", rows.slice(0, 6).map(lineView), rest), legend(names)];
}

/** An id of null is no file. Contents with holes are not compared, but shown apart. */
async function compared(ids, names, view) {
  const contents = ids.map((id) => (id === null ? NO_FILE : source.content(id)));
  const [runs, ...sides] = await Promise.all([source.diff(ids), ...contents]);
  if (!runs && view === briefView) return null;
  if (!runs) return sides.map((side, n) => [h("h4", names[n]), wholeView(side)]);
  return [
    sides.map(notices),
    view(
      sides.map((side) => side.data),
      runs,
      names,
    ),
  ];
}

/** The ids of the two contents that a change, a claim or a finding sets side by side. */
function sidesOf(row) {
  if (row.type === "change")
    return [
      [row.before, row.after],
      ["before", "after"],
    ];
  const sides = [row, ...row.findings].find((each) => each.difference)?.difference.sides;
  const named = (side) => (side === "the log" ? `the ${run.account}` : side);
  return [[row.claimed, row.actual], (sides ?? ["the log", "the record"]).map(named)];
}

export function hasDiff(row) {
  return sidesOf(row)[0].some((id) => id !== null);
}

export function diffView(row) {
  return soon(() => compared(...sidesOf(row), fullView));
}

export function briefDiff(row) {
  return lazy(() => compared(...sidesOf(row), briefView));
}
