// The first view: the verdict, the findings, the gaps, and how far the evidence can be trusted.

import { cageCard, leftBehind } from "./cage.js";
import {
  badge,
  checkItem,
  empty,
  fields,
  folded,
  gapBand,
  gapWords,
  nextStep,
  section,
  sentence,
} from "./components.js";
import { briefDiff, hasDiff } from "./diff.js";
import { h, paged } from "./dom.js";
import { capital, commandLine, counted, cut, number, seconds } from "./format.js";
import { icon } from "./icons.js";
import { link } from "./route.js";
import { isLight, local, run, toneOf } from "./run.js";
import { checkCard, checkerCard, suitesCard } from "./tests.js";

export const VERDICT_TONES = { verified: "good", violated: "bad", inconclusive: "unsure" };

function undisclosed() {
  return run.effects.filter((effect) => effect.disclosure === "undisclosed").length;
}

function meaning({ verdict, claims, client, checker }) {
  if (verdict === "inconclusive") {
    const [gap, ...others] = run.gaps.filter((each) => each.matters);
    const details = [gapWords(gap), others.length && `and ${counted(others.length, "more gap")}`]
      .filter(Boolean)
      .join(", ");
    return [
      `This run cannot be verified: ${gap.reason}`,
      details && ` (${cut(details, 300)})`,
      ". ",
      nextStep(gap),
    ];
  }
  if (verdict === "violated") {
    const failing = run.findings.filter((finding) => finding.fails).length;
    return claims.contradicted
      ? `The record contradicts ${number(claims.contradicted)} of the ${run.account}'s ${counted(claims.total, "claim")}.`
      : `The record shows ${counted(failing, "finding")} against this run.`;
  }
  if (checker) return "The candidate passed every check that its spec asks for.";
  if (client.name === "none") return "No rule fails. No log was checked.";
  const effects = undisclosed()
    ? `but the ${run.account} leaves out ${counted(undisclosed(), "effect")}`
    : "and every effect is accounted for";
  return `Every claim that can be checked is confirmed, ${effects}.`;
}

/** What a reader must know before taking the verdict at its word. */
function caveats({ client, rules, check }) {
  const below = run.findings.filter((finding) => !finding.fails).length;
  const lines = [
    below &&
      `${counted(below, "finding")} ${below === 1 ? "lies" : "lie"} below the threshold, \`--fail-on ${rules.fail_on}\`.`,
    client.substitute && `The log \`${client.substitute}\` was put in place of the recorded one.`,
    check?.outcome !== "earned" && check?.summary,
  ];
  return lines.filter(Boolean).map((line) => h("p.notice.unsure", sentence(line)));
}

function headline(summary) {
  const { verdict, claims, kinds, duration } = summary;
  const events = Object.values(kinds).reduce((sum, count) => sum + count, 0);
  const gaps = run.gaps.filter((gap) => gap.matters).length;
  const figures = [
    [claims.confirmed, claims.confirmed === 1 ? "claim confirmed" : "claims confirmed", "good"],
    [claims.contradicted, "contradicted", "bad"],
    [undisclosed(), undisclosed() === 1 ? "undisclosed effect" : "undisclosed effects", "odd"],
    [gaps, gaps === 1 ? "gap that matters" : "gaps that matter", "unsure"],
    [events, `events in ${seconds(duration, 1)}`, ""],
  ];
  const figure = ([count, words, tone]) =>
    h(`.figure.${count ? tone : ""}`, h("strong", number(count)), h("span", words));
  const tick = (claim) =>
    link(
      `a.${toneOf(claim)}`,
      { claim: claim.id },
      h("span", { title: claim.outcome }, cut(claim.tool, 24)),
    );
  const words = h("div", h("h1", capital(verdict)), h("p", meaning(summary)), caveats(summary));
  const hasStrip = run.claims.length > 0 && run.claims.length <= 400;
  return h(
    `header.hero.${VERDICT_TONES[verdict]}`,
    h(".word", h(".crest", icon(verdict)), words),
    h(".figures", figures.map(figure)),
    hasStrip && h(".strip", { "aria-label": "The claims, in order" }, run.claims.map(tick)),
  );
}

/** With the bytes in dispute, or else what the change that it cites did. */
export function findingCard(finding) {
  const tone = toneOf(finding);
  const change = finding.effects.find((effect) => effect.type === "change" && isLight(effect));
  const compared = hasDiff(finding) ? finding : change;
  const tags = [
    badge(finding.severity, tone),
    h("code", finding.rule),
    h("span", seconds(finding.time)),
  ];
  const words = [
    h("p", sentence(cut(finding.summary, 600))),
    h(".tags", tags),
    compared && briefDiff(compared),
  ];
  return link(
    `a.card.finding.stop.${tone}`,
    { finding: finding.id },
    h(".words", words),
    icon("onward"),
  );
}

function digest(hex) {
  return h("code", { title: hex }, hex.slice(0, 16));
}

function redactionCheck({ withheld, paths, original_head: head, original_verdict: verdict }) {
  const sorts = Object.entries(withheld).map(([sort, count]) => `${sort} (${count})`);
  const what = [...sorts, ...paths.map(local)].join(", ") || "nothing";
  return checkItem("unsure", "A redacted export", [
    "Of ",
    digest(head),
    `, said to be ${verdict}. Withheld: ${what}.`,
  ]);
}

function custodyCard({ custody, head }) {
  const { sealed, signer, trusted, agent_had_root: hadRoot, user_has_sudo: hasSudo } = custody;
  const lines = [
    !sealed &&
      checkItem("unsure", "Not sealed", "The recording was cut short, or its seal was removed."),
    sealed && checkItem("good", "The seal holds", ["Every frame chains to ", digest(head)]),
    sealed &&
      trusted &&
      checkItem("good", "Signed by a key that you trust", ["Key ", digest(signer)]),
    sealed &&
      !trusted &&
      checkItem("unsure", "The signer is unknown", ["Key ", digest(signer), " could be anyone's"]),
    hadRoot && checkItem("unsure", "The agent had root", "It could have attacked the recorder."),
    hadRoot === null &&
      checkItem("unsure", "The agent may have had root", "Part of the record is missing."),
    hadRoot === false &&
      checkItem(
        "good",
        "The agent did not have root",
        hasSudo && "The recorder was started with sudo.",
      ),
    custody.redaction && redactionCheck(custody.redaction),
  ];
  const how = [
    h("p.caption", "This page is a view. To check the evidence:"),
    h("pre.code", "onlooker verify BUNDLE --trust KEY"),
  ];
  return h(".card", section("Custody", h("ul.checks", lines), how));
}

function runCard(summary) {
  const { command, client, events_left_out: leftOut } = summary;
  const ending = command.signal ? `signal ${command.signal}` : (command.exit_code ?? "unknown");
  const isUnwitnessed = client.logs.length > 0 && !client.witnessed;
  const pairs = [
    ["Command", h("code.clamped", cut(commandLine(command.argv), 2000))],
    ["Exit status", [ending, command.stopped_by && ` (stopped by ${command.stopped_by})`]],
    ["Client", client.name && [client.name, isUnwitnessed && ", with a log written outside the run"]],
    ["Left behind", leftBehind(summary.left_behind)],
    ["Workspace", h("code", summary.workspace)],
    [
      "Started",
      `${new Date(summary.started * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    ],
    ["Kernel", summary.kernel],
    ["Secrets", summary.masked ? "masked" : "shown"],
    ["Left out", leftOut > 0 && `${counted(leftOut, "event")}, for this file's size`],
  ];
  return h(".card", section("The run", fields(pairs)));
}

function rulesCard({ rules, applied }) {
  const pairs = [
    ["Packs", rules.packs.join(", ")],
    ["Fails on", rules.fail_on],
    ["Added to the run's", rules.added.join(", ")],
    ["Replaced of the run's", rules.replaced.join(", ")],
  ];
  const line = ([id, severity, because]) =>
    h("p.caption", h("code", id), " ", badge(severity), " ", because);
  const list = folded(`${counted(applied.length, "rule")} applied`, applied, line);
  return h(".card", section("The rules", fields(pairs), list));
}

export function verdictView() {
  const { summary, findings, gaps } = run;
  const cards = findings.length
    ? paged(findings, findingCard, 50, 50)
    : empty("No rule found anything.");
  const main = [
    section("Findings", h(".stack", cards)),
    [checkCard, suitesCard, checkerCard].map((card) => card(summary)),
    gaps.length > 0 && section("Gaps in the evidence", h(".stack", paged(gaps, gapBand, 20))),
  ];
  const side = [custodyCard, runCard, rulesCard, cageCard].map((card) => card(summary));
  return h(".page", headline(summary), h(".columns", h(".stack", main), h(".stack", side)));
}
