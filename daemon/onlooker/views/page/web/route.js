// All that is on show is in the address, so that any of it can be linked to.

import { h } from "./dom.js";

/** Each sort of thing that opens beside a view, and the view that lists it. */
export const DETAILS = {
  finding: "verdict",
  gap: "verdict",
  claim: "conversation",
  change: "conversation",
  process: "conversation",
  connection: "conversation",
  exchange: "wire",
  event: "events",
};

export function address() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** A number from the address, or null. */
export function numberAt(name) {
  const value = Number(address()[name] || NaN);
  return Number.isFinite(value) ? value : null;
}

export function withoutDetails() {
  return Object.fromEntries(Object.entries(address()).filter(([key]) => !(key in DETAILS)));
}

export function queryString(fields) {
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => (value ?? "") !== ""));
}

/** Another view starts afresh. Other details open beside the view, in place of the last. */
export function go(fields) {
  location.hash = queryString({ ...(!fields.view && withoutDetails()), ...fields });
}

/** Change the address without drawing anything again, or adding a step for Back. */
export function note(fields) {
  history.replaceState(null, "", `#${queryString({ ...address(), ...fields })}`);
}

export function linkAttributes(fields) {
  const onclick = (click) => {
    if (click.metaKey || click.ctrlKey || click.shiftKey) return;
    click.preventDefault();
    go(fields);
  };
  return { href: `#${queryString(fields)}`, onclick };
}

export function link(name, fields, ...content) {
  return h(name, linkAttributes(fields), ...content);
}
