// The run's tables, in which a row's id is its place, and what is derived from them.

import { basename } from "./format.js";
import { source } from "./source.js";

const TABLES = {
  process: "processes",
  change: "changes",
  connection: "connections",
  exchange: "exchanges",
  finding: "findings",
  claim: "claims",
  gap: "gaps",
};
const ROUTINE = ["housekeeping", "startup"];
const TONES = {
  contradicted: "bad",
  undisclosed: "odd",
  confirmed: "good",
  call: "good",
  undecided: "unsure",
  uncertain: "unsure",
};

export const run = {};

export function rowOf(type, id) {
  return run[TABLES[type]]?.[id];
}

export async function load() {
  Object.assign(run, await source.run());
  // Where the claims are from. An agent that keeps no log is judged by its model's traffic.
  run.account = run.claims.length && !run.summary.client.logs.length ? "conversation" : "log";
  for (const [type, table] of Object.entries(TABLES))
    for (const row of run[table]) Object.assign(row, { type, findings: [], effects: [] });
  for (const process of run.processes) {
    const parent = run.processes[process.parent];
    parent?.children.push(process);
    const depth = parent ? parent.depth + 1 : 0;
    Object.assign(process, { children: [], depth, time: process.born });
  }
  for (const finding of run.findings) {
    for (const row of finding.cites.map((cited) => rowOf(...cited))) {
      row.findings.push(finding);
      if (row.type !== "claim") finding.effects.push(row);
    }
  }
  const processes = run.processes.filter((row) => row.first || row.marks.exec || row.findings[0]);
  run.effects = [...processes, ...run.changes, ...run.connections, ...run.exchanges]
    .filter((row) => !row.draft)
    .sort((one, other) => one.seq - other.seq);
  for (const effect of run.effects) run.claims[effect.claim]?.effects.push(effect);
}

/** Whether it is the client's own business, such as its settings and its shell's start-up. */
export function isRoutine(effect) {
  return !effect.findings.length && (ROUTINE.includes(effect.disclosure) || effect.plumbing);
}

/** Whether it is one of the many files that git keeps for itself, and nothing is wrong with it. */
export function isGitsOwn(effect) {
  return !effect.findings.length && /\/\.git(\/|$)/.test(effect.path ?? "");
}

/** Whether its diff is small enough to draw unasked. */
export function isLight(change) {
  return change.weight !== null && change.weight < 200000;
}

export function processName(id) {
  const process = run.processes[id];
  return process ? `${basename(process.program) || "process"} (${process.pid})` : "";
}

export function isAlive(process, time) {
  return process.born <= time && time <= (process.ended ?? Infinity);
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

/** How a row should stand out: `bad`, `odd`, `unsure`, `good` or `quiet`. */
export function toneOf(row) {
  if (row.type === "finding")
    return !row.fails ? "unsure" : row.category === "undisclosed" ? "odd" : "bad";
  const isOfALie = row.disclosure === "call" && run.claims[row.claim]?.outcome === "contradicted";
  const own = isOfALie ? "bad" : (TONES[row.outcome ?? row.disclosure] ?? "quiet");
  const worst = row.findings.find((finding) => finding.fails) ?? row.findings[0];
  return worst && !["bad", "odd"].includes(own) ? toneOf(worst) : own;
}
