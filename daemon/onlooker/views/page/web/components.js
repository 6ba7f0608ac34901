// Small pieces that several views use.

import { fill, h, paged } from "./dom.js";
import {
  basename,
  capital,
  commandLine,
  counted,
  cut,
  number,
  peerName,
  seconds,
  size,
} from "./format.js";
import { icon } from "./icons.js";
import { address, go, link } from "./route.js";
import { isGitsOwn, local, processName, run, toneOf } from "./run.js";

const VERBS = {
  write: "wrote",
  rename: "moved",
  delete: "deleted",
  link: "linked",
  symlink: "linked",
  mkdir: "made folder",
  mknod: "made",
  connect: "connected to",
  accept: "accepted",
  bind: "bound",
  sendto: "sent to",
};

export function badge(text, tone = "quiet") {
  return h(`span.badge.${tone}`, text);
}

export function section(title, ...content) {
  return h("section.part", h("h3", title), content);
}

export function empty(text) {
  return h("p.empty", text);
}

/** Pairs of a name and a value. Those with no value are left out. */
export function fields(pairs) {
  const given = pairs.filter(([, value]) => (value ?? "") !== "" && value !== false);
  return h(
    "dl.fields",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** One line of a list of things that hold, or do not. */
export function checkItem(tone, title, words) {
  const sign = { good: "confirmed", bad: "contradicted", unsure: "undisclosed" }[tone];
  return h(`li.${tone}`, icon(sign), h("div", h("strong", title), h("span", words)));
}

export function button(label, content, onclick) {
  return h("button.tool", { "aria-label": label, title: label, onclick }, content);
}

/** Buttons of which one is pressed. */
export function choice(names, chosen, choose) {
  const press = (name) => {
    for (const each of buttons) each.setAttribute("aria-pressed", each.textContent === name);
    choose(name);
  };
  const buttons = names.map((name) =>
    h("button", { "aria-pressed": name === chosen, onclick: () => press(name) }, name),
  );
  return h(".choice", buttons);
}

/** A choice that is kept in the address, under `key`. The first name is the default. */
export function filterChoice(key, names) {
  const chosen = names.includes(address()[key]) ? address()[key] : names[0];
  return [chosen, choice(names, chosen, (name) => go({ [key]: name === names[0] ? "" : name }))];
}

/** A choice among `forms`, which are functions by name, and the element that shows the result. */
export function tabs(forms, first) {
  const body = h("div", forms[first]());
  return [choice(Object.keys(forms), first, (name) => fill(body, forms[name]())), body];
}

/** A sentence, with what it puts in backticks as code. */
export function sentence(text) {
  return local(text)
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 ? h("code", part) : part));
}

export function processLink(id) {
  return run.processes[id] && link("a", { process: id }, processName(id));
}

export function claimLink(id) {
  const claim = run.claims[id];
  return claim && link("a", { claim: id }, `${claim.tool}: ${cut(local(claim.subject), 80)}`);
}

export function eventLink(seq) {
  return seq ? link("a", { event: seq }, `event ${seq}`) : null;
}

export function timeLink(time) {
  return time === null ? null : link("a", { view: "timeline", t: time }, seconds(time, 6));
}

/** A link to each finding that cites the row. */
export function findingLinks(row) {
  const notice = (finding) =>
    link(
      `a.notice.${toneOf(finding)}`,
      { finding: finding.id },
      sentence(cut(finding.summary, 300)),
      " ",
      badge(finding.rule, toneOf(finding)),
    );
  return paged(row.findings, notice, 3);
}

/** The fields that every effect has. */
export function effectFields(effect, own) {
  return fields([
    ...own,
    ["Process", processLink(effect.process)],
    ["Call", claimLink(effect.claim)],
    ["Disclosure", effect.disclosure && badge(effect.disclosure, toneOf(effect))],
    ["When", [timeLink(effect.time), " · ", eventLink(effect.seq)]],
  ]);
}

export function verbOf(change) {
  if (change.kind === "rename" && run.changes[change.id - 1]?.draft) return "saved";
  return change.kind === "write" && change.created
    ? "created"
    : (VERBS[change.kind] ?? change.kind);
}

/** A verb, its object, and an aside. */
export function describe(effect) {
  if (effect.type === "process") {
    // A client's wrapper says less about a call's shell than the call does.
    const isShell = effect.first && effect.claim !== null && effect.command.length > 160;
    const ending = effect.exit_code === null ? "" : `exit ${effect.exit_code}`;
    return ["ran", isShell ? `${basename(effect.program)} -c …` : local(effect.command), ending];
  }
  if (effect.type === "change") {
    const from = verbOf(effect) === "moved" ? `${local(effect.source)} → ` : "";
    return [verbOf(effect), from + local(effect.path), effect.size ? size(effect.size) : ""];
  }
  if (effect.type === "connection") {
    const aside =
      effect.error ?? (effect.state === "opaque" ? "opaque TLS" : `${size(effect.sent)} sent`);
    return [VERBS[effect.kind], peerName(effect.host, effect.peer), aside];
  }
  return [effect.protocol, effect.title, statusOf(effect)];
}

export function statusOf({ status, problem }) {
  return `${status ?? "no reply"}${problem ? ", broke off" : ""}`;
}

/** One line of a list, which links to `target`. */
export function listRow(target, tone, lead, verb, object, aside) {
  const words = [h("span.verb", verb), h("span.object", cut(object, 400)), h("span.aside", aside)];
  return link(`a.effect.stop.${tone}`, target, lead, words);
}

export function effectRow(effect) {
  const picture = icon(effect.type === "exchange" ? "wire" : effect.type);
  return listRow({ [effect.type]: effect.id }, toneOf(effect), picture, ...describe(effect));
}

export function folded(title, items, render) {
  return items.length > 0 && h("details.folded", h("summary", title), paged(items, render));
}

/** What the client's wrapper and git wrote for themselves is folded away after the rest. */
export function effectRows(effects, most) {
  const groupOf = (each) =>
    each.plumbing && !each.findings[0] ? "wrapper" : isGitsOwn(each) ? "git" : "rest";
  const { wrapper = [], git = [], rest = [] } = Object.groupBy(effects, groupOf);
  return [
    paged(rest, effectRow, most),
    folded(`and ${counted(git.length, "change")} under .git`, git, effectRow),
    folded(`and ${counted(wrapper.length, "write")} by the client's wrapper`, wrapper, effectRow),
  ];
}

export function gapWords(gap) {
  const span =
    gap.since === gap.until ? seconds(gap.since) : `${seconds(gap.since)} to ${seconds(gap.until)}`;
  const range =
    gap.first_byte !== null && `bytes ${number(gap.first_byte)} to ${number(gap.end_byte)}`;
  const details = [
    gap.object && local(gap.object),
    range,
    gap.count > 1 && counted(gap.count, "time"),
    span,
  ];
  return details.filter(Boolean).join(" · ");
}

export function nextStep(gap) {
  return h("span.next", h("strong", "Next: "), sentence(gap.next_step));
}

export function gapBand(gap) {
  const words = h(
    ".words",
    h("strong", capital(gap.reason)),
    h("span", gapWords(gap)),
    nextStep(gap),
  );
  return link(
    `a.gap-band.stop.${gap.matters ? "unsure" : "quiet"}`,
    { gap: gap.id },
    icon("gap"),
    words,
  );
}

export function eventWords(event) {
  const { argv, address, port, target, reason, exit_code: code, parent, route } = event.details;
  if (argv) return commandLine(argv);
  const words = [
    reason,
    event.path && local(event.path),
    target !== undefined && `→ ${local(String(target))}`,
    address !== undefined && (port ? `${address}:${port}` : address),
    code !== undefined && `status ${code}`,
    parent !== undefined && `from ${parent}`,
    route,
  ];
  return words.filter(Boolean).join(" ");
}

export function eventRow(event) {
  const cells = [
    h("span.seq", event.seq),
    h("span.time", event.time.toFixed(6)),
    h("span.who", processName(event.process)),
    h(`span.kind.is-${event.kind}`, event.kind),
    h("span.object", cut(eventWords(event), 400)),
    h("span.aside", event.error ?? (event.size === null ? "" : size(event.size))),
  ];
  return link(
    `a.event.stop.${event.kind === "gap" ? "gap-band" : ""}`,
    { event: event.seq },
    cells,
  );
}
