// Making elements. A string only ever becomes a text node, with its controls spelled out.

import { number } from "./format.js";

const HIDDEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const HIDDEN_RUN = new RegExp(`((?:${HIDDEN.source})+)`, "u");

function spelled(character) {
  const code = character.codePointAt(0);
  const hex = (value, width) => value.toString(16).padStart(width, "0");
  if (character === "\r") return "\\r";
  if (code >= 0xdc80 && code <= 0xdcff) return `\\x${hex(code - 0xdc00, 2)}`;
  return code < 0x80 ? `\\x${hex(code, 2)}` : `\\u${hex(code, 4)}`;
}

/** For places that hold no elements: attributes, the title, the canvas. */
export function plain(text) {
  return String(text).replace(HIDDEN, spelled);
}

function append(parent, child) {
  if (child === null || child === undefined || child === false) return;
  if (Array.isArray(child)) return child.forEach((each) => append(parent, each));
  if (child instanceof Node) return parent.append(child);
  if (parent instanceof SVGElement) return parent.append(plain(child));
  String(child)
    .split(HIDDEN_RUN)
    .forEach((part, index) => {
      if (part) parent.append(index % 2 ? h("span.control", plain(part)) : part);
    });
}

function build(element, classes, content) {
  const [first] = content;
  const attributes = first?.constructor === Object ? content.shift() : {};
  for (const name of classes.filter(Boolean)) element.classList.add(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, plain(value));
  }
  append(element, content);
  return element;
}

/** `h("a.one.two", {attributes}, ...children)`. The attributes may be left out. */
export function h(name, ...content) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElement(tag || "div"), classes, content);
}

export function svg(name, ...content) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

export function fill(element, ...content) {
  element.replaceChildren();
  append(element, content);
  return element;
}

const loads = new WeakMap();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      loads.get(target)();
    }
  },
  { rootMargin: "600px" },
);

/** An element that is filled once `make` has its answer, and then says so with `filled`. */
export function soon(make, element = h(".pending")) {
  make()
    .catch((error) => h("p.notice.bad", `This could not be loaded: ${error.message}`))
    .then((content) => {
      fill(element, content).classList.remove("pending");
      element.dispatchEvent(new Event("filled", { bubbles: true }));
    });
  return element;
}

/** As `soon`, but not before it comes into sight. */
export function lazy(make) {
  const element = h(".pending");
  loads.set(element, () => soon(make, element));
  watcher.observe(element);
  return element;
}

/** A button that puts what `make` gives in its own place. */
export function more(label, make) {
  const button = h("button.more", { onclick: () => button.replaceWith(...make()) }, label);
  return button;
}

/** A long list, a part at a time. Its button holds the `rest`, so that a link can find its row. */
export function paged(items, render, first = 200, next = 200) {
  const shown = items.slice(0, first).map(render);
  const rest = items.slice(first);
  if (!rest.length) return shown;
  const count =
    rest.length > next ? `${next} more of ${number(rest.length)}` : `${rest.length} more`;
  const button = more(`Show ${count}`, () => paged(rest, render, next, next));
  return [...shown, Object.assign(button, { rest })];
}
