// Two texts, line by line, with the characters that differ marked.

import { bytesView, hexView, isBinary, notices, toBytes } from "./bytes.js";
import { fill, h, paged } from "./dom.js";
import { choice, empty } from "./parts.js";
import { source } from "./source.js";
import { counted, cut, number } from "./words.js";

const MAX_CELLS = 4e6;
const MAX_LINE = 2000;
const NOTHING = { data: "", unknown: [], note: null };

function shared(old, fresh) {
  const most = Math.min(old.length, fresh.length);
  let head = 0;
  let tail = 0;
  while (head < most && old[head] === fresh[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  return [head, tail];
}

/** A sign for each line, from the longest common subsequence. Too large a middle is all replaced. */
function signs(old, fresh) {
  const [head, tail] = shared(old, fresh);
  const [a, b] = [old, fresh].map((lines) => lines.slice(head, lines.length - tail));
  const width = b.length + 1;
  const fits = (a.length + 1) * width <= MAX_CELLS;
  const longest = new Uint16Array(fits ? (a.length + 1) * width : 0);
  for (let i = fits ? a.length - 1 : -1; i >= 0; i--) {
    for (let j = b.length - 1, at = i * width + j; j >= 0; j--, at--) {
      const skipping = Math.max(longest[at + width], longest[at + 1]);
      longest[at] = a[i] === b[j] ? longest[at + width + 1] + 1 : skipping;
    }
  }
  let middle = "";
  let [i, j] = [0, 0];
  while (fits && i < a.length && j < b.length) {
    const drops = longest[(i + 1) * width + j] >= longest[i * width + j + 1];
    const sign = a[i] === b[j] ? " " : drops ? "-" : "+";
    middle += sign;
    i += sign !== "+";
    j += sign !== "-";
  }
  return (
    " ".repeat(head) +
    middle +
    "-".repeat(a.length - i) +
    "+".repeat(b.length - j) +
    " ".repeat(tail)
  );
}

function rowsOf(before, after) {
  const [old, fresh] = [before, after].map((text) => text.match(/[^\n]*\n|[^\n]+/g) ?? []);
  const rows = [];
  let [i, j] = [0, 0];
  for (const [block] of signs(old, fresh).matchAll(/ +|-+\+*|\++/g)) {
    const start = rows.length;
    for (const sign of block) {
      const text = sign === "+" ? fresh[j] : old[i];
      rows.push({ sign, text, numbers: [sign !== "+" && ++i, sign !== "-" && ++j] });
    }
    const dropped = block.lastIndexOf("-") + 1;
    for (let k = 0; k < Math.min(dropped, block.length - dropped); k++) {
      const [one, other] = [rows[start + k], rows[start + dropped + k]];
      one.same = other.same = shared([...one.text], [...other.text]);
    }
  }
  return rows;
}

function lineView({ sign, text, numbers, same, skipped }) {
  if (skipped) return h(".line.skipped", counted(skipped, "line"), " the same");
  let words = cut(text.replace(/\n$/, ""), MAX_LINE);
  if (same) {
    const letters = [...text];
    const [head, end] = [same[0], letters.length - same[1]];
    const lead =
      head > 200 ? `…${letters.slice(head - 80, head).join("")}` : letters.slice(0, head).join("");
    const differing = cut(letters.slice(head, end).join("").replace("\n", "\\n"), MAX_LINE);
    words = [
      lead,
      differing && h("mark", differing),
      cut(letters.slice(end).join("").trimEnd(), 200),
    ];
  }
  const tone = { "-": "removed", "+": "added", " ": "" }[sign];
  return h(
    `.line.${tone}`,
    numbers.map((each) => h("span.number", each)),
    h("span.sign", sign),
    h("span.text", words),
  );
}

export function linesView(before, after, context = 3, size = 400) {
  const rows = rowsOf(before, after);
  const shown = [];
  rows.forEach((row, index) => {
    const around = rows.slice(Math.max(index - context, 0), index + context + 1);
    if (around.some(({ sign }) => sign !== " ")) shown.push(row);
    else if (shown.at(-1)?.skipped) shown.at(-1).skipped++;
    else shown.push({ skipped: 1 });
  });
  return h(
    ".diff.code",
    paged(
      shown.filter((row) => context || !row.skipped),
      lineView,
      size,
    ),
  );
}

function hexPair(before, after, names) {
  const sides = [before, after].map(toBytes);
  const [first] = shared(...sides);
  const start = Math.max((first >> 4) - 2, 0) << 4;
  const classOf = (offset) => (sides[0][offset] === sides[1][offset] ? "" : "differs");
  const view = (bytes, index) => [
    h("h4", names[index]),
    hexView(bytes, classOf, start, start + 160),
  ];
  return [
    h("p.caption", `They first differ at byte ${number(first)} (0x${first.toString(16)}).`),
    sides.map(view),
  ];
}

export function legend(names) {
  return h(".legend", h("span.removed", `− ${names[0]}`), h("span.added", `+ ${names[1]}`));
}

export function differenceView(before, after, names) {
  if (before === after) return empty("Their bytes, as shown, are the same.");
  const forms = {
    Diff: () => linesView(before, after),
    Hex: () => hexPair(before, after, names),
    Whole: () => [before, after].map((text, index) => [h("h4", names[index]), bytesView(text)]),
  };
  const first = isBinary(before) || isBinary(after) ? "Hex" : "Diff";
  const body = h("div", forms[first]());
  return h(
    ".difference",
    h(
      ".bar",
      legend(names),
      choice(Object.keys(forms), first, (name) => fill(body, forms[name]())),
    ),
    body,
  );
}

/** Two contents by their ids, of which null is no file. Ones with holes are not compared. */
export async function contentsView(ids, names, view = differenceView) {
  const sides = await Promise.all(ids.map((id) => (id === null ? NOTHING : source.content(id))));
  if (sides.every((side) => side.data !== null && !side.unknown.length)) {
    return [sides.map(notices), view(sides[0].data, sides[1].data, names)];
  }
  const apart = (side, index) => [
    h("h4", names[index]),
    notices(side),
    side.data !== null && bytesView(side.data, side.unknown),
  ];
  return sides.map(apart);
}

/** Only the lines that differ, and few of those. */
export function briefly(before, after) {
  return (
    !isBinary(before) && !isBinary(after) && before !== after && linesView(before, after, 0, 6)
  );
}
