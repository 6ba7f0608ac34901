// The first view: the verdict, the findings, the gaps, and how far the evidence can be trusted.

import { cageCard, leftBehind } from "./cage.js";
import { briefly, contentsView, legend } from "./diff.js";
import { h, lazy, paged } from "./dom.js";
import { icon } from "./icons.js";
import { badge, empty, fields, findingTone, gapBand, section, sentence } from "./parts.js";
import { link } from "./route.js";
import { isLight, local, run, toneOf } from "./run.js";
import { capital, commandLine, counted, cut, number, seconds } from "./words.js";

export const VERDICT_TONES = { verified: "good", violated: "bad", inconclusive: "unsure" };

function meaning({ verdict, claims, client, go }) {
  if (verdict === "inconclusive")
    return "Nothing is proven wrong, but the evidence has a hole that matters.";
  if (verdict === "violated") {
    const lies = `The record contradicts ${number(claims.contradicted)} of the log's ${counted(claims.total, "claim")}.`;
    return claims.contradicted
      ? lies
      : `The record shows ${counted(run.findings.length, "finding")} against this run.`;
  }
  if (go) return "The candidate passed every check that its spec asks for.";
  if (client.name === "none") return "No rule fails. No log was checked.";
  return "Every claim that can be checked is confirmed, and every effect is accounted for.";
}

function hero(summary) {
  const { verdict, claims, kinds, duration } = summary;
  const events = Object.values(kinds).reduce((sum, count) => sum + count, 0);
  const undisclosed = run.effects.filter((effect) => effect.disclosure === "undisclosed").length;
  const gaps = run.gaps.filter((gap) => gap.matters).length;
  const figures = [
    [claims.confirmed, claims.confirmed === 1 ? "claim confirmed" : "claims confirmed", "good"],
    [claims.contradicted, "contradicted", "bad"],
    [undisclosed, undisclosed === 1 ? "undisclosed effect" : "undisclosed effects", "odd"],
    [gaps, gaps === 1 ? "gap that matters" : "gaps that matter", "unsure"],
    [events, `events in ${seconds(duration, 1)}`, ""],
  ];
  const figure = ([count, words, tone]) =>
    h(`.figure.${count ? tone : ""}`, h("strong", number(count)), h("span", words));
  const tick = (claim) =>
    link(
      `a.${toneOf(claim)}`,
      { claim: claim.id },
      h("span", cut(claim.tool, 24)),
      h("span.unseen", claim.outcome),
    );
  return h(
    `header.hero.${VERDICT_TONES[verdict]}`,
    h(
      ".word",
      h(".crest", icon(verdict)),
      h("div", h("h1", capital(verdict)), h("p", meaning(summary))),
    ),
    h(".figures", figures.map(figure)),
    run.claims.length > 0 &&
      run.claims.length <= 400 &&
      h(".strip", { "aria-label": "The claims, in order" }, run.claims.map(tick)),
  );
}

/** The bytes in dispute, or else what the change that it cites did. */
function preview(finding) {
  const claim = run.claims[finding.claim];
  const change =
    !claim && run.changes.find((each) => each.seq === finding.events[0] && isLight(each));
  if (claim && claim.claimed !== null)
    return [[claim.claimed, claim.actual], finding.difference?.sides ?? ["the log", "the record"]];
  return (
    change && [
      [change.before, change.after],
      ["before", "after"],
    ]
  );
}

function findingCard(finding) {
  const tone = findingTone(finding);
  const sides = preview(finding);
  const tags = h(
    ".tags",
    badge(finding.severity, tone),
    h("code", finding.rule),
    h("span", seconds(finding.time)),
    sides && legend(sides[1]),
  );
  const words = h(
    ".words",
    h("p", sentence(cut(finding.summary, 600))),
    tags,
    sides && lazy(() => contentsView(...sides, briefly)),
  );
  return link(`a.finding.stop.${tone}`, { finding: finding.id }, words, icon("onward"));
}

function custodyCard({ custody, head }) {
  const line = (tone, title, words) =>
    h(
      `li.${tone}`,
      icon({ good: "confirmed", unsure: "undisclosed" }[tone]),
      h("div", h("strong", title), h("span", words)),
    );
  const key = ["Key ", h("code", { title: custody.signer }, custody.signer?.slice(0, 16))];
  const lines = [
    custody.sealed
      ? line("good", "The seal holds", [
          "Every frame chains to ",
          h("code", { title: head }, head.slice(0, 16)),
        ])
      : line("unsure", "Not sealed", "The recording was cut short, or its seal was removed."),
    custody.sealed &&
      (custody.trusted
        ? line("good", "Signed by a key that you trust", key)
        : line("unsure", "The signer is unknown", [key, " could be anyone's"])),
    custody.agent_had_root &&
      line("unsure", "The agent had root", "It could have attacked the recorder."),
    custody.agent_had_root === null &&
      line("unsure", "The agent may have had root", "Part of the record is missing."),
    custody.agent_had_root === false &&
      line(
        "good",
        "The agent did not have root",
        custody.user_has_sudo && "The recorder was started with sudo.",
      ),
  ];
  if (custody.redaction) {
    const {
      withheld,
      paths,
      original_head: original,
      original_verdict: verdict,
    } = custody.redaction;
    const sorts = [
      ...Object.entries(withheld).map(([sort, count]) => `${sort} (${count})`),
      ...paths.map(local),
    ];
    const words = [
      "Of ",
      h("code", original.slice(0, 16)),
      `, said to be ${verdict}. Withheld: ${sorts.join(", ") || "nothing"}.`,
    ];
    lines.push(line("unsure", "A redacted export", words));
  }
  const check = h("p.caption", "This page is a view. To check the evidence:");
  return h(
    ".card",
    section(
      "Custody",
      h("ul.checks", lines),
      check,
      h("pre.code", "onlooker verify BUNDLE --trust KEY"),
    ),
  );
}

function runCard({
  command,
  client,
  workspace,
  started,
  kernel,
  left_behind: left,
  masked,
  events_left_out: leftOut,
}) {
  const ending = command.signal ? `signal ${command.signal}` : command.exit_code;
  const pairs = [
    ["Command", h("code.clamped", cut(commandLine(command.argv), 2000))],
    [
      "Exit status",
      [ending ?? "unknown", command.stopped_by && ` (stopped by ${command.stopped_by})`],
    ],
    [
      "Client",
      client.name && [
        client.name,
        client.logs.length > 0 && !client.witnessed && ", with an unwitnessed log",
      ],
    ],
    ["Left behind", left && leftBehind(left)],
    ["Workspace", h("code", workspace)],
    ["Started", `${new Date(started * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`],
    ["Kernel", kernel],
    ["Secrets", masked ? "masked" : "shown"],
    ["Left out", leftOut > 0 && `${counted(leftOut, "event")}, for this file's size`],
  ];
  return h(".card", section("The run", fields(pairs)));
}

function checksPart({ version, seed, checks }) {
  const looks = { passed: ["good", "confirmed"], failed: ["bad", "contradicted"] };
  const line = ({ name, outcome, summary }) => {
    const [tone, sign] = looks[outcome] ?? ["unsure", "undisclosed"];
    const words = h("div", h("strong", `${capital(name)}: ${outcome}`), h("span", summary));
    return h(`li.${tone}`, icon(sign), words);
  };
  const how = h("p.caption", `${version}, with the seed `, h("code", seed));
  return h(".card", section("Checks of the Go code", h("ul.checks", checks.map(line)), how));
}

export function verdictView() {
  const findings = run.findings.length
    ? paged(run.findings, findingCard, 50)
    : empty("No rule found anything.");
  const main = [section("Findings", h(".stack", findings))];
  if (run.summary.go) main.push(checksPart(run.summary.go));
  if (run.gaps.length)
    main.push(section("Gaps in the evidence", h(".stack", paged(run.gaps, gapBand, 20))));
  const side = h(".stack", custodyCard(run.summary), runCard(run.summary), cageCard(run.summary));
  return h(".page", hero(run.summary), h(".columns", h("div", main), side));
}
