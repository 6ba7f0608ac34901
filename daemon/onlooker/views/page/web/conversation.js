// What the log says down one side, and what the kernel saw down the other.

import { glimpse } from "./bytes.js";
import {
  badge,
  effectRow,
  effectRows,
  empty,
  eventWords,
  filterChoice,
  findingLinks,
  folded,
  gapBand,
  listRow,
  sentence,
} from "./components.js";
import { briefDiff, hasDiff } from "./diff.js";
import { h, lazy, paged } from "./dom.js";
import { capital, counted, cut, seconds } from "./format.js";
import { icon } from "./icons.js";
import { link } from "./route.js";
import { isGitsOwn, isLight, local, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { findingCard } from "./verdict.js";

const UNEXPLAINED = {
  undisclosed: "No call explains this",
  uncertain: "A call may or may not explain this",
  unjudged: "No log was checked",
};

function pair(tone, mark, left, right) {
  return h(`.pair.${tone}`, left, h(".joint", h("span.mark", icon(mark))), right);
}

function editView(effects) {
  const edits = effects.filter(
    (each) => each.in_workspace && each.after !== null && !isGitsOwn(each),
  );
  return edits.length === 1 && isLight(edits[0]) && briefDiff(edits[0]);
}

async function witness(seq) {
  const event = await source.event(seq);
  return (
    event &&
    listRow({ event: seq }, "good", icon("events"), event.kind, eventWords(event), `event ${seq}`)
  );
}

function seenCard(claim) {
  const { outcome, effects, events } = claim;
  const isSeen = effects.length > 0 || events.length > 0;
  const fact =
    {
      unchecked: isSeen ? "the call is not checked, but this happened in it" : "no witness can check this",
      confirmed: !isSeen && (claim.fact || "the record agrees"),
    }[outcome] ?? claim.fact;
  const isLie = outcome === "contradicted";
  return h(
    `.side.${isSeen ? "" : "absent"}`,
    fact && h("p.fact", sentence(`${capital(fact)}.`)),
    !isLie && findingLinks(claim),
    effectRows(effects, 6),
    isSeen && !effects.length && !isLie && lazy(() => witness(events[0])),
    isLie && hasDiff(claim) ? briefDiff(claim) : [editView(effects), glimpse(claim.output)],
  );
}

function claimPair(claim) {
  const { outcome, findings } = claim;
  const isSpeech = ["prompt", "a later prompt", "answer"].includes(claim.tool);
  const brokeARule = findings.length > 0 && outcome !== "contradicted";
  const head = h(
    ".head",
    h("strong", isSpeech ? capital(claim.tool) : claim.tool),
    claim.thread !== run.claims[0].thread && badge("sub-agent"),
    badge(brokeARule ? "broke a rule" : outcome, toneOf(claim)),
    h("span.aside", seconds(claim.began)),
  );
  const subject = h(isSpeech ? "p.speech" : "pre.subject", cut(local(claim.subject), 600));
  const result = outcome !== "confirmed" && glimpse(claim.result);
  const target = findings.length && !brokeARule ? { finding: findings[0].id } : { claim: claim.id };
  const said = link("a.side.said.stop", target, head, subject, result);
  said.dataset.claim = claim.id;
  return pair(toneOf(claim), brokeARule ? "undisclosed" : outcome, said, seenCard(claim));
}

/** A later prompt that no claim has. */
function promptPair({ id, prompt, time }) {
  const head = h(".head", h("strong", "A later prompt"), h("span.aside", seconds(time)));
  const said = link("a.side.said.stop", { exchange: id }, head, h("p.speech", cut(prompt, 600)));
  const fact = h("p.fact", "The model was sent this. It is taken from the wire.");
  return pair("quiet", "wire", said, h(".side.absent", fact));
}

/** Effects in a row that belong to no call. */
function strayPair({ disclosure, effects }) {
  const findings = [...new Set(effects.flatMap((effect) => effect.findings))];
  const tone = toneOf(effects[0]);
  const head = h(
    ".head",
    h("strong", UNEXPLAINED[disclosure] ?? "Outside any call"),
    badge(disclosure, tone),
    h("span.aside", seconds(effects[0].time)),
  );
  const mark = { uncertain: "undecided", unjudged: "unchecked" }[disclosure] ?? "undisclosed";
  const seen = h(".side", effectRows(effects, 8), editView(effects));
  return pair(tone, mark, h(".side.absent", head, findingLinks({ findings })), seen);
}

/** Some logs begin after the prompt, and their calls make little sense without it. */
function briefCard({ brief }) {
  if (!brief || run.claims.some((claim) => claim.tool === "prompt")) return null;
  const text = h("p.speech", cut(brief.trim(), 600));
  return h(".card.brief", h("h3", "The brief, as Onlooker gave it"), text);
}

function isStray(effect) {
  return effect.claim === null && (effect.disclosure in UNEXPLAINED || effect.findings.length > 0);
}

/** The claims in the log's order, with all else that the verdict rests on put in by its time. */
function items() {
  const timeOf = (row) => row.time ?? row.since ?? Number.MAX_VALUE;
  const unplaced = run.findings.filter((finding) => !finding.cites.length);
  const prompts = run.exchanges
    .filter(({ prompt }) => prompt)
    .map(({ id, prompt, time }) => ({ type: "prompt", id, prompt, time }));
  const others = [...run.effects.filter(isStray), ...run.gaps, ...unplaced, ...prompts];
  others.sort((one, other) => timeOf(one) - timeOf(other)).reverse();
  const all = [];
  const takeUntil = (time) => {
    while (others.length && timeOf(others.at(-1)) <= time) {
      const row = others.pop();
      if (!row.disclosure) all.push(row);
      else if (all.at(-1)?.disclosure === row.disclosure) all.at(-1).effects.push(row);
      else all.push({ type: "strays", disclosure: row.disclosure, effects: [row] });
    }
  };
  for (const claim of run.claims) {
    // The last message has no time of its own, but comes after every prompt.
    takeUntil(claim.began ?? (claim.tool === "answer" ? prompts.at(-1)?.time : null) ?? -1);
    all.push(claim);
  }
  takeUntil(Infinity);
  return all;
}

function isDisputed(item) {
  if (item.type === "gap") return item.matters;
  if (item.type === "prompt") return false;
  return (item.type === "strays" ? item.effects : [item]).some(
    (row) => !["good", "quiet"].includes(toneOf(row)),
  );
}

export function conversationView() {
  const [which, choices] = filterChoice("show", ["All", "Disputed"]);
  const chosen = items().filter((item) => which === "All" || isDisputed(item));
  const views = {
    claim: claimPair,
    gap: gapBand,
    finding: findingCard,
    strays: strayPair,
    prompt: promptPair,
  };
  const render = (item) => views[item.type](item);
  const routine = run.effects.filter((effect) => effect.claim === null && !isStray(effect));
  const title = `Outside any call, by the client, its hooks and its servers: ${counted(routine.length, "effect")}`;
  return h(
    ".page",
    briefCard(run.summary),
    h(
      ".pair.titles",
      h("h2", `The ${run.account} says`),
      h("span"),
      h(".bar", h("h2", "The kernel saw"), choices),
    ),
    h(
      ".pairs.stack",
      chosen.length ? paged(chosen, render) : empty("There is nothing to show here."),
    ),
    routine.length > 0 && h(".card.routine", folded(title, routine, effectRow)),
  );
}
