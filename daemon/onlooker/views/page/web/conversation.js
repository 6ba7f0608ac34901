// What the log says down one side, and what the kernel saw down the other.

import { glimpse } from "./bytes.js";
import { briefly, contentsView, legend } from "./diff.js";
import { fill, h, lazy, paged } from "./dom.js";
import { icon } from "./icons.js";
import {
  badge,
  choice,
  effectRow,
  effectRows,
  empty,
  eventWords,
  gapBand,
  sentence,
} from "./parts.js";
import { link, note, place } from "./route.js";
import { isLight, local, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { capital, counted, cut, seconds } from "./words.js";

const UNEXPLAINED = {
  undisclosed: "Nothing in the log",
  uncertain: "The log may not cover this",
  unjudged: "No log was checked",
};

function row(tone, mark, left, right) {
  return h(`.pair.${tone}`, left, h(".joint", h("span.mark", icon(mark))), right);
}

function changesView(effects) {
  const edits = effects.filter(
    (each) => each.type === "change" && each.in_workspace && each.after !== null,
  );
  return (
    edits.length === 1 &&
    isLight(edits[0]) &&
    lazy(() => contentsView([edits[0].before, edits[0].after], ["before", "after"], briefly))
  );
}

async function witness(seq) {
  const event = await source.event(seq);
  const words = event && [
    h("span.verb", event.kind),
    h("span.object", cut(eventWords(event), 200)),
    h("span.aside", `event ${seq}`),
  ];
  return event && link("a.effect.stop.good", { event: seq }, icon("events"), words);
}

function labelled(claimed, actual, names) {
  const lines = briefly(claimed, actual);
  return lines && [lines, legend(names)];
}

function seenCard(claim) {
  const isSeen = claim.effects.length > 0 || claim.events.length > 0;
  const isLie = claim.outcome === "contradicted";
  const fact = claim.outcome === "unchecked" ? "no witness can check this" : claim.fact;
  const content = [
    claim.outcome === "confirmed" &&
      !isSeen &&
      h("p.fact", sentence(`${capital(fact || "the record agrees")}.`)),
    claim.outcome !== "confirmed" && fact && h("p.fact", sentence(`${capital(fact)}.`)),
    effectRows(claim.effects, 6),
    !claim.effects.length &&
      !isLie &&
      claim.events.length > 0 &&
      lazy(() => witness(claim.events[0])),
    isLie && claim.claimed !== null
      ? lazy(() => contentsView([claim.claimed, claim.actual], ["the log", "the record"], labelled))
      : [changesView(claim.effects), claim.output !== null && glimpse(claim.output, 3)],
  ];
  return h(`.side.${isSeen ? "" : "absent"}`, content);
}

function claimRow(claim) {
  const tone = toneOf(claim);
  const isSpeech = ["prompt", "answer"].includes(claim.tool);
  const head = h(
    ".head",
    h("strong", isSpeech ? capital(claim.tool) : claim.tool),
    claim.thread !== run.claims[0].thread && badge("sub-agent"),
    badge(claim.outcome, tone),
    h("span.aside", seconds(claim.began)),
  );
  const subject = h(isSpeech ? "p.speech" : "pre.subject", cut(local(claim.subject), 600));
  const told = claim.claimed !== null && glimpse(claim.claimed, 3);
  const target = claim.findings.length ? { finding: claim.findings[0].id } : { claim: claim.id };
  return row(
    tone,
    claim.outcome,
    link("a.side.said.stop", target, head, subject, told),
    seenCard(claim),
  );
}

function strayRow({ disclosure, effects }) {
  const tone = toneOf(effects[0]);
  const head = h(
    ".head",
    h("strong", UNEXPLAINED[disclosure]),
    badge(disclosure, tone),
    h("span.aside", seconds(effects[0].time)),
  );
  const mark = { undisclosed: "undisclosed", uncertain: "undecided" }[disclosure] ?? "unchecked";
  return row(
    tone,
    mark,
    h(".side.absent", head),
    h(".side", paged(effects, effectRow, 8), changesView(effects)),
  );
}

/** Some logs begin after the prompt, and their calls make little sense without it. */
function briefCard() {
  const { brief } = run.summary;
  return (
    Boolean(brief) &&
    !run.claims.some((claim) => claim.tool === "prompt") &&
    h(".card.brief", h("h3", "The brief, as Onlooker gave it"), h("p.speech", cut(brief.trim(), 600)))
  );
}

/** The claims in the log's order, with gaps and unexplained effects put in by their times. */
function entries() {
  const strays = run.effects.filter(
    (effect) => effect.disclosure in UNEXPLAINED && effect.claim === null,
  );
  const gaps = run.gaps.map((gap) => ({ gap, time: gap.since ?? Infinity }));
  const others = [...strays.map((effect) => ({ effect, time: effect.time })), ...gaps];
  others.sort((one, other) => other.time - one.time || 0);
  const all = [];
  const takeUntil = (time) => {
    while (others.length && others.at(-1).time <= time) {
      const { gap, effect } = others.pop();
      if (gap) all.push({ gap, disputed: gap.matters });
      else if (all.at(-1)?.disclosure === effect.disclosure) all.at(-1).effects.push(effect);
      else
        all.push({
          disclosure: effect.disclosure,
          effects: [effect],
          disputed: effect.disclosure !== "unjudged",
        });
    }
  };
  for (const claim of run.claims) {
    takeUntil(claim.began ?? -1);
    all.push({
      claim,
      disputed: claim.findings.length > 0 || ["contradicted", "undecided"].includes(claim.outcome),
    });
  }
  takeUntil(Infinity);
  return all;
}

export function conversationView() {
  const all = entries();
  const list = h(".pairs");
  const render = (entry) =>
    entry.claim ? claimRow(entry.claim) : entry.gap ? gapBand(entry.gap) : strayRow(entry);
  const show = (which) => {
    const chosen = all.filter((entry) => which !== "Disputed" || entry.disputed);
    note({ show: which === "Disputed" ? which : null });
    fill(list, chosen.length ? paged(chosen, render) : empty("There is nothing to show here."));
  };
  const first = place().show === "Disputed" ? "Disputed" : "All";
  show(first);
  const routine = run.effects.filter(
    (each) => each.claim === null && !(each.disclosure in UNEXPLAINED),
  );
  const title = h(
    "summary",
    `Outside any call, by the client, its hooks and its servers: ${counted(routine.length, "effect")}`,
  );
  return h(
    ".page",
    briefCard(),
    h(
      ".pair.titles",
      h("h2", "The log says"),
      h("span"),
      h(".bar", h("h2", "The kernel saw"), choice(["All", "Disputed"], first, show)),
    ),
    list,
    routine.length > 0 && h("details.card.routine", title, paged(routine, effectRow)),
  );
}
