// Bytes as text, as JSON or as hex. They arrive as strings in which a byte that is not UTF-8 is a
// lone surrogate.

import { fill, h, lazy, paged, soon } from "./dom.js";
import { choice, empty } from "./parts.js";
import { source } from "./source.js";
import { counted, cut, number } from "./words.js";

const WIDTH = 16;
const PIECE = 20000;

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
  return h(".hex.code", paged(starts, row, 128));
}

function textView(text) {
  const pieces = text.match(new RegExp(`[^]{1,${PIECE}}`, "gu")) ?? [];
  return h(
    "pre.code",
    paged(pieces, (piece) => h("span", piece), 1),
  );
}

function indented(text) {
  try {
    return /^\s*[[{]/.test(text) ? JSON.stringify(JSON.parse(text), null, 2) : null;
  } catch {
    return null;
  }
}

export function bytesView(text, unknown = []) {
  if (!text) return empty("No bytes.");
  const json = indented(text);
  const classOf = (offset) =>
    unknown.some(([from, to]) => from <= offset && offset < to) ? "unknown" : "";
  const forms = {
    ...(json && { JSON: () => textView(json) }),
    // Unknown bytes are stored as zeros, which only the hex view can tell from real ones.
    ...(!unknown.length && { Text: () => textView(text) }),
    Hex: () => hexView(toBytes(text), classOf),
  };
  const first = isBinary(text) ? "Hex" : Object.keys(forms)[0];
  const body = h("div", forms[first]());
  return h(
    ".bytes",
    choice(Object.keys(forms), first, (name) => fill(body, forms[name]())),
    body,
  );
}

/** What a content lacks, in words. */
export function notices({ note, unknown }) {
  const ranges = unknown.slice(0, 8).map(([from, to]) => `${number(from)} to ${number(to - 1)}`);
  const more = unknown.length > 8 ? `, and ${counted(unknown.length - 8, "more range")}` : "";
  const lack = ranges.length > 0 && `The record lacks bytes ${ranges.join(", ")}${more}.`;
  return [note, lack].filter(Boolean).map((text) => h("p.notice.unsure", text));
}

export function contentView(id) {
  return soon(async () => {
    const content = await source.content(id);
    return [notices(content), content.data !== null && bytesView(content.data, content.unknown)];
  });
}

/** Its last few lines. */
export function glimpse(id, count = 4) {
  return lazy(async () => {
    const lines = ((await source.content(id)).data ?? "").split("\n").filter((line) => line.trim());
    const shown = lines.slice(-count).map((line) => cut(line, 160));
    const skipped =
      lines.length > count && h("span.skipped", `… ${counted(lines.length - count, "line")}\n`);
    return shown.length > 0 && h("pre.code.glimpse", skipped, shown.join("\n"));
  });
}
