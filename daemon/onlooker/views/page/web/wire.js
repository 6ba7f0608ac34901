// What crossed the wire: HTTP, MCP and the model's turns.

import { contentView, indented } from "./bytes.js";
import { badge, effectFields, empty, filterChoice, section, statusOf } from "./components.js";
import { h, paged, soon } from "./dom.js";
import { counted, cut, seconds, size } from "./format.js";
import { link } from "./route.js";
import { processName, run } from "./run.js";
import { source } from "./source.js";

const PROTOCOLS = { model: "Model", mcp: "MCP", http: "HTTP", websocket: "WebSocket" };

function exchangeRow(exchange) {
  const failed = exchange.status === "error" || Number(exchange.status) >= 400 || exchange.problem;
  const cells = [
    h("span.time", seconds(exchange.time)),
    h("span", badge(PROTOCOLS[exchange.protocol], `is-${exchange.protocol}`)),
    h("span.object", exchange.gist ? h("span.gist", exchange.gist) : cut(exchange.title, 300)),
    h("span.who", cut(exchange.host, 200)),
    h("span.who", processName(exchange.process)),
    h(
      "span.aside",
      exchange.disclosure === "undisclosed" && badge("undisclosed", "odd"),
      badge(statusOf(exchange), failed ? "bad" : "quiet"),
    ),
  ];
  return link("a.exchange.stop", { exchange: exchange.id }, cells);
}

function unreadRow(stream) {
  const what = {
    opaque: "TLS that could not be opened",
    undecoded: "could not be decoded",
    other: "a protocol with no decoder",
  }[stream.state];
  const sizes = `${counted(stream.count, "stream")} · ${size(stream.sent)} sent · ${size(stream.received)} received`;
  const details = [stream.reason, sizes].filter(Boolean).join(" · ");
  return h(
    ".gap-band.quiet",
    h(".words", h("strong", `${stream.host || stream.peer}: ${what}`), h("span", details)),
  );
}

export function wireView() {
  const present = new Set(run.exchanges.map((exchange) => PROTOCOLS[exchange.protocol]));
  const [name, choices] = filterChoice("show", ["All", ...present]);
  const chosen = run.exchanges.filter(
    (each) => name === "All" || PROTOCOLS[each.protocol] === name,
  );
  const unread = run.summary.streams.filter((stream) => stream.state !== "decoded");
  return h(
    ".page",
    h(".bar", h("h2", counted(chosen.length, "exchange")), choices),
    h(
      ".card.table",
      chosen.length ? paged(chosen, exchangeRow) : empty("No exchange was decoded in this run."),
    ),
    unread.length > 0 && section("Not decoded", h(".stack", paged(unread, unreadRow))),
  );
}

/** What the model was told since it last spoke, and what it answered. */
function turnView(turn) {
  const bubble = (who, text, name = "") =>
    h(`.bubble.${name}`, h("h4", who), h("pre", cut(text, 20000)));
  const called = ({ name, input, is_exact: isExact }) =>
    bubble(
      `The model called ${name}${isExact ? "" : " (as parsed)"}`,
      indented(input) ?? input,
      "model",
    );
  return section(
    `The turn · ${turn.model}`,
    turn.results.map((text) => bubble("A tool's result", text)),
    turn.prompts.map((text) => bubble("The prompt", text)),
    turn.text && bubble("The model said", turn.text, "model"),
    turn.calls.map(called),
  );
}

/** A reply that broke off within its head is not decoded. */
function noReply({ seq, process }) {
  const events = link("a", { view: "events", from: seq, of: process }, "the events from here on");
  return h("p.empty", "No reply could be decoded. Any bytes that came are in ", events, ".");
}

export function exchangeDetails(exchange) {
  const pairs = [
    [exchange.protocol === "mcp" ? "Server" : "Host", h("code", exchange.host)],
    ["Carried over", exchange.layers],
    ["Status", statusOf(exchange)],
  ];
  const sides = async () => {
    const kept = exchange.decoded === null ? null : await source.content(exchange.decoded);
    const decoded = kept && !kept.note ? JSON.parse(kept.data) : {};
    const headers = (lines) =>
      lines?.length > 0 &&
      h("details", h("summary", counted(lines.length, "header")), h("pre.code", lines.join("\n")));
    return [
      kept?.note && h("p.notice.unsure", "Its headers and its turn are too large to be shown."),
      paged(decoded.turns ?? [], turnView, 20),
      section("Request", headers(decoded.request), contentView(exchange.request)),
      section(
        "Response",
        headers(decoded.response),
        exchange.status === null ? noReply(exchange) : contentView(exchange.response),
      ),
    ];
  };
  return [
    h("h2", h("code", exchange.title)),
    exchange.problem && h("p.notice.bad", exchange.problem),
    effectFields(exchange, pairs),
    soon(sides),
  ];
}
