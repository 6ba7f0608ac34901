// Making elements. A string only ever becomes a text node, with its controls spelled out.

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

/** An element that is filled once `make` has its answer. */
export function soon(make, element = h(".pending")) {
  make()
    .then((content) => fill(element, content))
    .catch((error) =>
      fill(element, h("p.notice.bad", `This could not be loaded: ${error.message}`)),
    )
    .finally(() => element.classList.remove("pending"));
  return element;
}

/** As `soon`, but not before it comes into sight. */
export function lazy(make) {
  const element = h(".pending");
  loads.set(element, () => soon(make, element));
  watcher.observe(element);
  return element;
}

/** A long list, a part at a time. */
export function paged(items, render, size = 200) {
  const from = (start) => {
    const left = items.length - start - size;
    const more = h("button.more", `Show ${left.toLocaleString("en")} more`);
    more.addEventListener("click", () => more.replaceWith(...from(start + size)));
    return [...items.slice(start, start + size).map(render), ...(left > 0 ? [more] : [])];
  };
  return from(0);
}
