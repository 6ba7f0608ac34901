// Bytes as text, as JSON or as hex. They arrive as strings in which a byte that is not UTF-8 is a
// lone surrogate.

import { empty, tabs } from "./components.js";
import { h, lazy, paged, soon } from "./dom.js";
import { counted, cut, number } from "./format.js";
import { source } from "./source.js";

const WIDTH = 16;
const PIECES = /[^]{1,20000}/gu;
const JSON_TOKENS = /"(?:[^"\\]+|\\.)*"|[[{]\s*[\]}]|[[\]{},:]|[^\s[\]{},:"]+/g;
const MAX_INDENT = 40;

export function toBytes(text) {
  const encoder = new TextEncoder();
  const bytes = new Uint8Array(3 * text.length);
  let size = 0;
  for (const character of text) {
    const code = character.codePointAt(0);
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) bytes[size++] = code & 0xff;
    else size += encoder.encodeInto(character, bytes.subarray(size)).written;
  }
  return bytes.subarray(0, size);
}

export function isBinary(text) {
  return /[\0\udc80-\udcff]/u.test(text.slice(0, 2000));
}

/** `classOf` gives a byte's class by its offset. Bytes of the class `unknown` are not shown. */
export function hexView(bytes, classOf = () => "", start = 0, end = bytes.length) {
  const starts = [];
  for (let offset = start; offset < Math.min(end, bytes.length); offset += WIDTH)
    starts.push(offset);
  const row = (offset) => {
    const cells = [...bytes.subarray(offset, offset + WIDTH)].map((byte, index) => {
      const name = classOf(offset + index);
      const letter = byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·";
      const forms = name === "unknown" ? ["??", "?"] : [byte.toString(16).padStart(2, "0"), letter];
      return forms.map((form) => h(`span.${name}`, form));
    });
    const side = (index) => cells.map((cell) => cell[index]);
    const place = h("span.offset", offset.toString(16).padStart(8, "0"));
    return h(".row", place, h("span.digits", side(0)), h("span.letters", side(1)));
  };
  return h(".hex.code", paged(starts, row, 128, 128));
}

/** Where `wanted` is in a text. It may have begun in an earlier call's bytes. */
function spanOf(wanted, text) {
  const pattern = (part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const ends = [...wanted].map(
    (_, index, all) => `${index ? "^" : ""}${pattern(all.slice(index).join(""))}`,
  );
  const found = ends.map((end) => new RegExp(end, "iu").exec(text)).find(Boolean);
  return found && [found.index, found.index + found[0].length];
}

function textView(text, [start, end] = [0, 0]) {
  const rest = paged(text.slice(end).match(PIECES) ?? [], (piece) => h("span", piece), 1, 1);
  return h(
    "pre.code",
    text.slice(0, start),
    end > 0 && h("mark.hit", text.slice(start, end)),
    rest,
  );
}

/** Only the white space between its tokens changes. Parsing would round numbers and drop keys. */
export function indented(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return null;
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = (step) => `\n${"  ".repeat(Math.min((depth += step), MAX_INDENT))}`;
  const spaced = (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    return token + (token === "," ? newLine(0) : token === ":" ? " " : "");
  };
  return text.match(JSON_TOKENS).map(spaced).join("");
}

/** `wanted` is a text to mark. */
export function bytesView(text, unknown = [], wanted = "") {
  if (!text) return empty("No bytes.");
  const [json, hit] = [indented(text), spanOf(wanted, text)];
  const classOf = (offset) =>
    unknown.some(([from, to]) => from <= offset && offset < to) ? "unknown" : "";
  const forms = {
    ...(json && { JSON: () => textView(json) }),
    // Unknown bytes are stored as zeros, which only the hex view can tell from real ones.
    ...(!unknown.length && { Text: () => textView(text, hit) }),
    Hex: () => hexView(toBytes(text), classOf),
  };
  return h(".bytes", tabs(forms, hit ? "Text" : isBinary(text) ? "Hex" : Object.keys(forms)[0]));
}

/** What a content lacks, in words. */
export function notices({ note, unknown }) {
  const ranges = unknown.slice(0, 8).map(([from, to]) => `${number(from)} to ${number(to - 1)}`);
  const more = unknown.length > 8 ? `, and ${counted(unknown.length - 8, "more range")}` : "";
  const lack = ranges.length > 0 && `The record lacks bytes ${ranges.join(", ")}${more}.`;
  return [note, lack].filter(Boolean).map((text) => h("p.notice.unsure", text));
}

export function wholeView(content) {
  return [notices(content), content.data !== null && bytesView(content.data, content.unknown)];
}

export function contentView(id) {
  return soon(async () => wholeView(await source.content(id)));
}

/** Its last few lines. */
export function glimpse(id, count = 3) {
  if (id === null) return null;
  return lazy(async () => {
    const lines = ((await source.content(id)).data ?? "").split("\n").filter((line) => line.trim());
    const shown = lines.slice(-count).map((line) => cut(line, 160));
    const skipped =
      lines.length > count && h("span.skipped", `… ${counted(lines.length - count, "line")}\n`);
    return shown.length > 0 && h("pre.code.glimpse", skipped, shown.join("\n"));
  });
}
