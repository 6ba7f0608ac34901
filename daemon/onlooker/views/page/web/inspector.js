// The panel beside a view, with the details of one thing and links to all that it touches.

import { bytesView, contentView, toBytes } from "./bytes.js";
import {
  badge,
  button,
  claimLink,
  effectFields,
  effectRows,
  empty,
  eventRow,
  eventWords,
  fields,
  findingLinks,
  gapWords,
  nextStep,
  processLink,
  section,
  sentence,
  timeLink,
  verbOf,
} from "./components.js";
import { diffView, hasDiff } from "./diff.js";
import { h, more, soon } from "./dom.js";
import { capital, counted, cut, number, size } from "./format.js";
import { icon } from "./icons.js";
import { address, go, link } from "./route.js";
import { local, processName, rowOf, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { exchangeDetails } from "./wire.js";

const EVENTS_AT_ONCE = 40;

function eventRows(seqs) {
  const [first, rest] = [seqs.slice(0, EVENTS_AT_ONCE), seqs.slice(EVENTS_AT_ONCE)];
  const rows = async () =>
    (await Promise.all(first.map(source.event))).filter(Boolean).map(eventRow);
  return [soon(rows), ...(rest.length ? [more("Later events", () => eventRows(rest))] : [])];
}

function eventsPart(seqs) {
  return seqs.length > 0 && section("The events", h(".table.compact", eventRows(seqs)));
}

function effectsPart(effects, title = "What the kernel saw") {
  return effects.length > 0 && section(title, effectRows(effects, 12));
}

function diffPart(row, title) {
  return row && hasDiff(row) && section(title, diffView(row));
}

function claimPart(claim) {
  const { outcome, ending } = claim;
  const head = h(
    ".head",
    h("strong", claim.tool),
    badge(outcome, toneOf(claim)),
    claim.record !== null && h("span.aside", `log line ${claim.line}`),
  );
  const fact =
    outcome !== "confirmed" && claim.fact && h("p.fact", sentence(`${capital(claim.fact)}.`));
  const disclosure = (title, id, open) =>
    id !== null && h("details", { open }, h("summary", title), contentView(id));
  return section(
    "The claim",
    h(`.side.${toneOf(claim)}`, head, h("pre.subject", cut(claim.subject, 8000)), fact),
    ending && h("p.caption", `The ${run.account} says that it ended with ${ending}.`),
    disclosure(
      `The result that the ${run.account} gives`,
      claim.result,
      outcome !== "confirmed" && !hasDiff(claim) ? "" : null,
    ),
    disclosure("As the log has it", claim.record),
  );
}

function findingDetails(finding) {
  const claim = run.claims[finding.cites.find(([sort]) => sort === "claim")?.[1]];
  const { difference } = finding;
  const tags = [
    badge(finding.severity, toneOf(finding)),
    badge(finding.category),
    h("code", finding.rule),
    timeLink(finding.time),
  ];
  return [
    h("h2", sentence(finding.summary)),
    h(".tags", tags),
    h("p.caption", finding.because),
    finding.detail && h("pre.code", finding.detail),
    claim && claimPart(claim),
    diffPart(
      finding,
      difference?.is_excerpt ? `Around byte ${number(difference.offset)}` : "The differing bytes",
    ) ||
      diffPart(
        finding.effects.find((effect) => effect.type === "change"),
        "The change",
      ),
    eventsPart(finding.events),
    effectsPart([...new Set([...finding.effects, ...(claim?.effects ?? [])])]),
  ];
}

function claimDetails(claim) {
  return [
    claimPart(claim),
    diffPart(claim, "The differing bytes"),
    effectsPart(claim.effects),
    claim.output !== null && section("What it printed", contentView(claim.output)),
    eventsPart([...new Set([...claim.events, claim.seq].filter(Boolean))]),
  ];
}

function changeDetails(change) {
  const pairs = [
    ["Path", h("code", change.path)],
    ["From", change.source && h("code", change.source)],
  ];
  const others = run.changes.filter((each) => each.path === change.path && each !== change);
  return [
    h("h2", `${capital(verbOf(change))} `, h("code", local(change.path))),
    effectFields(change, pairs),
    diffPart(change, "The change"),
    effectsPart(others, "Other changes to it"),
  ];
}

function processDetails(process) {
  const pairs = [
    ["Program", h("code", process.program)],
    ["Folder", h("code", process.cwd)],
    ["Parent", processLink(process.parent)],
    [
      "Ended",
      process.ended !== null && [timeLink(process.ended), ` · status ${process.exit_code}`],
    ],
    ["Events", link("a", { view: "events", of: process.id }, "all of this process's")],
  ];
  const own = run.effects.filter((effect) => (effect.process ?? effect.parent) === process.id);
  return [
    h("h2", processName(process.id)),
    h("pre.code", process.command),
    effectFields(process, pairs),
    effectsPart(own, "What it did"),
  ];
}

function connectionDetails(connection) {
  const pairs = [
    ["Peer", h("code", connection.peer)],
    ["Sent", size(connection.sent)],
    ["Error", connection.error],
    ["Stream", connection.state],
  ];
  return [
    h("h2", `${capital(connection.kind)} `, h("code", connection.host || connection.peer)),
    effectFields(connection, pairs),
  ];
}

function gapDetails(gap) {
  const weight = gap.matters
    ? "While it stands, the run cannot be verified."
    : "The verdict does not rest on it.";
  return [
    h("h2", capital(gap.reason)),
    h("p", gapWords(gap)),
    h("p.caption", h("code", gap.cause), " ", weight),
    h("p.notice.unsure", nextStep(gap)),
    eventsPart(gap.seq ? [gap.seq] : []),
  ];
}

function payloadPart({ kind, data, size: length, left_out: isLeftOut }) {
  if (!["read", "write", "tls_read", "tls_write"].includes(kind) || !length) return null;
  const reason = isLeftOut
    ? "This file has no room for them."
    : "They were not kept, or are withheld.";
  const kept = data ? toBytes(data).length : 0;
  return section(
    `The bytes · ${counted(length, "byte")}`,
    kept < length &&
      h("p.notice.unsure", kept ? `Only the first ${number(kept)} are here.` : reason),
    data && bytesView(data, [], address().text),
  );
}

async function eventDetails(seq) {
  const event = await source.event(seq);
  if (!event) return empty(`There is no event ${seq} here.`);
  const { environment, argv, ...rest } = event.details;
  const pairs = [
    ["When", timeLink(event.time)],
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
  const variables = Object.entries(environment ?? {}).map((pair) => pair.join("="));
  return [
    findingLinks({
      findings: run.findings.filter((finding) => finding.events.includes(event.seq)),
    }),
    h("h2", `${event.seq} · ${event.kind} `, h("code", cut(eventWords(event), argv ? 2000 : 200))),
    fields(pairs),
    payloadPart(event),
    variables.length > 0 && section("Environment", h("pre.code", variables.join("\n"))),
  ];
}

const VIEWS = {
  finding: findingDetails,
  claim: claimDetails,
  change: changeDetails,
  process: processDetails,
  connection: connectionDetails,
  exchange: exchangeDetails,
  gap: gapDetails,
};

function details(sort, id) {
  if (sort === "event" && Number.isSafeInteger(id)) return soon(() => eventDetails(id));
  const row = rowOf(sort, id);
  if (row) return [findingLinks(row), VIEWS[sort](row)];
  return empty(
    `There is no such ${sort}. The link may be to another run, or to this one under other rules.`,
  );
}

export function inspector(sort, id) {
  const close = button("Close (Esc)", icon("contradicted"), () => go({}));
  return [h(".bar.top", h("h3", sort), close), h(".body", details(sort, id))];
}
