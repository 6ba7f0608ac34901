// How the work fared: the agent's own test runs, the task's check, and a checker's results.

import { badge, checkItem, folded, listRow, section, sentence } from "./components.js";
import { h, paged } from "./dom.js";
import { capital, counted, number, seconds } from "./format.js";
import { local, run } from "./run.js";

const TONES = { passed: "good", earned: "good", failed: "bad", unearned: "bad" };
const RESULTS = { empty: "ran no test", unknown: "gave no result" };
const COPIES = {
  now: "With every change",
  before: "With no change",
  tests: "With the tests' side alone",
  rest: "With the rest alone",
  narrowed: "With only",
};

function resultBadge(result, subject = "") {
  return badge(`${subject} ${RESULTS[result] ?? result}`.trim(), TONES[result] ?? "unsure");
}

/** Each suite's latest result at a moment, and whether its code has changed since. */
export function testsAt(time) {
  return run.summary.tests.map(({ runner, runs, changed_after: changes }) => {
    const latest = runs.findLast(({ interval }) => interval[1] <= time);
    const isStale = changes.some(
      (change) => latest?.interval[1] < change.time && change.time <= time,
    );
    return (
      latest && [resultBadge(latest.result, runner), isStale && badge("changed since", "unsure")]
    );
  });
}

function suitePart({ runner, last, runs, changed_after: changes, tests }) {
  const ran = ({ command, result, counts, event, interval }) => {
    const some = Object.entries(counts ?? {}).filter(([, count]) => count);
    const told = some
      .map(([name, count]) => `${number(count)} ${name.replace("_", " ")}`)
      .join(", ");
    return [event, interval[1], resultBadge(result), command, told];
  };
  const changed = ({ path, event, time }) => [
    event,
    time,
    badge("changed afterwards", "unsure"),
    local(path),
  ];
  const steps = [...runs.map(ran), ...changes.map(changed)].sort((one, other) => one[1] - other[1]);
  const step = ([event, time, ...words]) =>
    listRow({ event }, "step", h("span.time", seconds(time)), ...words);
  const named = (test) =>
    h(
      "p.caption",
      h("code", test.name),
      " ",
      resultBadge(test.first),
      " → ",
      resultBadge(test.last),
    );
  return [
    h(".head", h("strong", runner), resultBadge(last)),
    paged(steps, step, 12),
    folded(`${counted(tests.length, "test")} by name, first and last`, tests, named),
  ];
}

export function suitesCard({ tests }) {
  return (
    tests.length > 0 && h(".card", section("The tests, over time", paged(tests, suitePart, 10)))
  );
}

export function checkCard({ check }) {
  if (!check) return null;
  const copy = ({ state, files, exit_code: code, output }) => {
    const result = code === null ? "ran out of time" : code ? "failed" : "passed";
    const title = h("summary", `${[COPIES[state], ...files].join(" ")} `, resultBadge(result));
    return h("details", title, h("pre.code", output || "It printed nothing."));
  };
  const changeTo = (name) => {
    const change = run.changes.findLast(({ path }) => local(path) === name);
    return (
      change && listRow({ change: change.id }, "bad", h("span.dot"), "enough for a pass", name)
    );
  };
  const head = h(".head", h("code", check.command), resultBadge(check.outcome));
  const why = h("p.fact", sentence(check.summary));
  return h(
    ".card",
    section("What earned the pass", head, why, check.earned_by.map(changeTo), check.runs.map(copy)),
  );
}

export function checkerCard({ checker }) {
  if (!checker) return null;
  const line = ({ name, outcome, summary }) =>
    checkItem(TONES[outcome] ?? "unsure", `${capital(name)}: ${outcome}`, summary);
  const how = h("p.caption", `${checker.version}, with the seed `, h("code", checker.seed));
  return h(".card", section("Checks", h("ul.checks", checker.checks.map(line)), how));
}
