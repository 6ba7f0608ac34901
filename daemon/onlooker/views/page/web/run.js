// The run's tables, in which a row's id is its place, and what is derived from them.

import { source } from "./source.js";
import { basename } from "./words.js";

const EFFECTS = {
  process: "processes",
  change: "changes",
  connection: "connections",
  exchange: "exchanges",
};
const ROUTINE = ["housekeeping", "startup"];

export const run = {};

export async function load() {
  Object.assign(run, await source.run());
  for (const claim of run.claims) Object.assign(claim, { effects: [], findings: [] });
  for (const process of run.processes) {
    Object.assign(process, { children: [], depth: 0, time: process.born });
    const parent = run.processes[process.parent];
    parent?.children.push(process);
    process.depth = parent ? parent.depth + 1 : 0;
  }
  run.effects = Object.entries(EFFECTS)
    .flatMap(([type, table]) => run[table].map((row) => Object.assign(row, { type })))
    .filter((row) => !row.draft && (row.type !== "process" || row.first || row.marks.exec))
    .sort((one, other) => one.seq - other.seq);
  for (const effect of run.effects) run.claims[effect.claim]?.effects.push(effect);
  for (const finding of run.findings) run.claims[finding.claim]?.findings.push(finding);
}

/** Whether it is the client's own business, such as its settings and its shell's start-up. */
export function isRoutine(effect) {
  return ROUTINE.includes(effect.disclosure) || Boolean(effect.plumbing);
}

/** Whether its diff is small enough to draw unasked. */
export function isLight(change) {
  return change.weight !== null && change.weight < 200000;
}

export function processName(id) {
  const process = run.processes[id];
  return process ? `${basename(process.program) || "process"} (${process.pid})` : "";
}

/** With the workspace taken off the front of its paths. */
export function local(text) {
  const top = `${run.summary.workspace}/`;
  return text.startsWith(top) ? text.slice(top.length) : text.replaceAll(` ${top}`, " ");
}

/** Parents before their children. */
export function processTree() {
  const order = [];
  const pending = run.processes.filter((process) => process.parent === null).reverse();
  while (pending.length) {
    const process = pending.pop();
    order.push(process);
    for (const child of process.children.toReversed()) pending.push(child);
  }
  return order;
}

/** How it should stand out: `bad`, `odd`, `unsure`, `good` or `quiet`. */
export function toneOf(row) {
  const word = row.outcome ?? row.disclosure;
  if (word === "call" && run.claims[row.claim]?.outcome === "contradicted") return "bad";
  const tones = { contradicted: "bad", undisclosed: "odd", confirmed: "good", call: "good" };
  return { ...tones, undecided: "unsure", uncertain: "unsure" }[word] ?? "quiet";
}
