// All that is on show is in the address, so that any of it can be linked to.

import { h } from "./dom.js";

export const DETAILS = [
  "finding",
  "claim",
  "event",
  "change",
  "process",
  "connection",
  "exchange",
  "gap",
];

export function place() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** A number from the address, or null. */
export function numberAt(name) {
  const value = Number(place()[name] || NaN);
  return Number.isFinite(value) ? value : null;
}

function address(fields) {
  const given = Object.entries(fields).filter(([, value]) => (value ?? "") !== "");
  return `#${new URLSearchParams(given)}`;
}

/** Another view starts afresh. Other details open beside the view, in place of the last. */
export function go(fields) {
  const kept = Object.entries(fields.view ? {} : place()).filter(([key]) => !DETAILS.includes(key));
  location.hash = address({ ...Object.fromEntries(kept), ...fields });
}

/** Change the address without drawing anything again. */
export function note(fields) {
  history.replaceState(null, "", address({ ...place(), ...fields }));
}

export function follow(fields) {
  return (click) => {
    if (click.metaKey || click.ctrlKey || click.shiftKey) return;
    click.preventDefault();
    go(fields);
  };
}

export function link(name, fields, ...content) {
  return h(name, { href: address(fields), onclick: follow(fields) }, ...content);
}
