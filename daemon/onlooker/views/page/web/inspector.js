// The panel beside a view, with the details of one thing and links to all that it touches.

import { bytesView, contentView } from "./bytes.js";
import { contentsView, differenceView } from "./diff.js";
import { h, soon } from "./dom.js";
import { icon } from "./icons.js";
import {
  badge,
  button,
  claimLink,
  effectRows,
  empty,
  eventLink,
  eventRow,
  eventWords,
  fields,
  findingTone,
  gapWords,
  momentLink,
  processLink,
  section,
  sentence,
  verbOf,
} from "./parts.js";
import { go, link } from "./route.js";
import { local, processName, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { exchangeDetails } from "./wire.js";
import { capital, counted, cut, number, size } from "./words.js";

const SIDES = ["the log", "the record"];

function eventsPart(seqs) {
  const rows = async () =>
    (await Promise.all(seqs.slice(0, 40).map(source.event))).filter(Boolean).map(eventRow);
  return seqs.length > 0 && section("The events", h(".table.compact", soon(rows)));
}

function disclosure(effect) {
  return [
    "Disclosure",
    badge(
      effect.disclosure,
      toneOf(effect),
    ),
  ];
}

function claimParts(claim, sides = SIDES) {
  const head = h(
    ".head",
    h("strong", claim.tool),
    badge(claim.outcome, toneOf(claim)),
    h("span.aside", `log line ${claim.line}`),
  );
  const record =
    claim.record !== null &&
    h("details", h("summary", "As the log has it"), contentView(claim.record));
  const fact =
    claim.outcome !== "confirmed" && claim.fact && h("p.fact", sentence(`${capital(claim.fact)}.`));
  return [
    section(
      "The claim",
      h(`.side.${toneOf(claim)}`, head, h("pre.subject", cut(claim.subject, 8000)), fact),
      record,
    ),
    claim.claimed !== null &&
      section(
        "The differing bytes",
        soon(() => contentsView([claim.claimed, claim.actual], sides)),
      ),
  ];
}

function effectsPart(effects, title = "What the kernel saw") {
  return effects.length > 0 && section(title, effectRows(effects, 12));
}

function diffPart(change) {
  const view = () => contentsView([change.before, change.after], ["before", "after"]);
  return (change.before !== null || change.after !== null) && section("The change", soon(view));
}

function findingDetails(finding) {
  const claim = run.claims[finding.claim];
  const { difference } = finding;
  const cited =
    claim?.effects ?? run.effects.filter((effect) => finding.events.includes(effect.seq));
  const change = !claim && run.changes.find((each) => each.seq === finding.events[0]);
  return [
    h("h2", sentence(finding.summary)),
    h(
      ".tags",
      badge(finding.severity, findingTone(finding)),
      badge(finding.category),
      h("code", finding.rule),
      momentLink(finding.time),
    ),
    h("p.caption", finding.because),
    finding.detail && h("pre.code", finding.detail),
    claim && claimParts(claim, difference?.sides),
    difference?.claimed !== undefined &&
      section(
        `Around byte ${number(difference.offset)}`,
        differenceView(difference.claimed, difference.actual, difference.sides),
      ),
    change && diffPart(change),
    eventsPart(finding.events),
    effectsPart(cited),
  ];
}

function claimDetails(claim) {
  return [
    claimParts(claim),
    claim.findings.map((finding) =>
      link(`a.notice.${findingTone(finding)}`, { finding: finding.id }, sentence(finding.summary)),
    ),
    effectsPart(claim.effects),
    claim.output !== null && section("What it printed", contentView(claim.output)),
    eventsPart([...new Set([...claim.events, claim.seq].filter(Boolean))]),
  ];
}

function changeDetails(change) {
  const pairs = [
    ["Path", h("code", change.path)],
    ["From", change.source && h("code", change.source)],
    ["Process", processLink(change.process)],
    ["Call", claimLink(change.claim)],
    disclosure(change),
    ["When", [momentLink(change.time), " · ", eventLink(change.seq)]],
  ];
  const others = run.changes.filter((each) => each.path === change.path && each !== change);
  return [
    h("h2", `${capital(verbOf(change))} `, h("code", local(change.path))),
    fields(pairs),
    diffPart(change),
    effectsPart(others, "Other changes to it"),
  ];
}

function processDetails(process) {
  const pairs = [
    ["Program", h("code", process.program)],
    ["Folder", h("code", process.cwd)],
    ["Parent", processLink(process.parent)],
    ["Call", claimLink(process.claim)],
    disclosure(process),
    ["Started", [momentLink(process.born), " · ", eventLink(process.seq)]],
    [
      "Ended",
      process.ended !== null && [momentLink(process.ended), ` · status ${process.exit_code}`],
    ],
    ["Events", link("a", { view: "events", of: process.id }, "all of this process's")],
  ];
  const own = run.effects.filter(
    (effect) => (effect.type === "process" ? effect.parent : effect.process) === process.id,
  );
  return [
    h("h2", processName(process.id)),
    h("pre.code", process.command),
    fields(pairs),
    effectsPart(own, "What it did"),
  ];
}

function connectionDetails(connection) {
  const pairs = [
    ["Peer", h("code", connection.peer)],
    ["Call", claimLink(connection.claim)],
    ["Process", processLink(connection.process)],
    ["Sent", size(connection.sent)],
    ["Error", connection.error],
    ["Stream", connection.state],
    disclosure(connection),
    ["When", [momentLink(connection.time), " · ", eventLink(connection.seq)]],
  ];
  return [
    h("h2", `${capital(connection.kind)} `, h("code", connection.host || connection.peer)),
    fields(pairs),
  ];
}

function gapDetails(gap) {
  const weight = gap.matters
    ? "While it stands, the run cannot be verified."
    : "The verdict does not rest on it.";
  return [
    h("h2", capital(gap.reason)),
    h("p", gapWords(gap)),
    h("p.caption", weight),
    eventsPart(gap.seq ? [gap.seq] : []),
  ];
}

function payloadPart(event) {
  if (!["read", "write", "tls_read", "tls_write"].includes(event.kind) || !event.size) return null;
  const reason = event.left_out
    ? "This file has no room for them."
    : "They were not kept, or are withheld.";
  const title = `The bytes · ${counted(event.size, "byte")}`;
  const isCut = event.data && new Blob([event.data]).size < event.size;
  return section(
    title,
    isCut && h("p.notice.unsure", "Only the first of them are here."),
    event.data ? bytesView(event.data) : h("p.notice.unsure", reason),
  );
}

async function eventDetails(seq) {
  const event = await source.event(seq);
  if (!event) return empty(`There is no event ${seq} here.`);
  const { environment, argv, ...rest } = event.details;
  const pairs = [
    ["When", momentLink(event.time)],
    ["Process", processLink(event.process)],
    ["Call", claimLink(run.processes[event.process]?.claim)],
    ["Path", event.path && h("code", event.path)],
    ["Error", event.error],
    ...Object.entries(rest).map(([name, value]) => [
      capital(name.replaceAll("_", " ")),
      value === null ? null : h("code", String(value)),
    ]),
    [
      "Around it",
      link("a", { view: "events", from: event.seq, event: event.seq }, "show in the list"),
    ],
  ];
  const variables = Object.entries(environment ?? {}).map(([name, value]) => `${name}=${value}`);
  return [
    h("h2", `${event.seq} · ${event.kind} `, h("code", cut(eventWords(event), argv ? 2000 : 200))),
    fields(pairs),
    payloadPart(event),
    variables.length > 0 && section("Environment", h("pre.code", variables.join("\n"))),
  ];
}

const TABLES = {
  finding: ["findings", findingDetails],
  claim: ["claims", claimDetails],
  change: ["changes", changeDetails],
  process: ["processes", processDetails],
  connection: ["connections", connectionDetails],
  exchange: ["exchanges", exchangeDetails],
  gap: ["gaps", gapDetails],
};

function details(sort, id) {
  if (sort === "event" && Number.isSafeInteger(id)) return soon(() => eventDetails(id));
  const [table, render] = TABLES[sort] ?? [];
  return run[table]?.[id] ? render(run[table][id]) : empty(`There is no such ${sort}.`);
}

export function inspector(sort, id) {
  const head = h(
    ".bar.top",
    h("h3", sort),
    button("Close (Esc)", icon("contradicted"), () => go({})),
  );
  return [head, h(".body", details(sort, id))];
}
