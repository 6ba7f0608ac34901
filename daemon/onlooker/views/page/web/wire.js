// What crossed the wire: HTTP, MCP and the model's turns.

import { contentView } from "./bytes.js";
import { fill, h, paged, soon } from "./dom.js";
import {
  badge,
  choice,
  claimLink,
  empty,
  eventLink,
  fields,
  momentLink,
  processLink,
  section,
} from "./parts.js";
import { link } from "./route.js";
import { processName, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { counted, cut, seconds, size } from "./words.js";

const PROTOCOLS = { model: "Model", mcp: "MCP", http: "HTTP", websocket: "WebSocket" };

function exchangeRow(exchange) {
  const failed = exchange.status === "error" || Number(exchange.status) >= 400;
  const cells = [
    h("span.time", seconds(exchange.time)),
    h("span", badge(PROTOCOLS[exchange.protocol], `is-${exchange.protocol}`)),
    h("span.object", exchange.gist ? h("span.gist", exchange.gist) : cut(exchange.title, 300)),
    h("span.who", cut(exchange.host, 200)),
    h("span.who", processName(exchange.process)),
    h(
      "span.aside",
      exchange.disclosure === "undisclosed" && badge("undisclosed", "odd"),
      badge(exchange.status ?? "no reply", failed ? "bad" : "quiet"),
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
  return h(
    ".gap-band.quiet",
    h(".words", h("strong", `${stream.host || stream.peer}: ${what}`), h("span", sizes)),
  );
}

export function wireView() {
  const list = h(".card.table");
  const show = (name) => {
    const chosen = run.exchanges.filter(
      (exchange) => name === "All" || PROTOCOLS[exchange.protocol] === name,
    );
    fill(
      list,
      chosen.length ? paged(chosen, exchangeRow) : empty("No exchange was decoded in this run."),
    );
  };
  show("All");
  const present = new Set(run.exchanges.map((exchange) => PROTOCOLS[exchange.protocol]));
  const unread = run.summary.streams.filter((stream) => stream.state !== "decoded");
  const head = h(
    ".bar",
    h("h2", counted(run.exchanges.length, "exchange")),
    choice(["All", ...present], "All", show),
  );
  return h(
    ".page",
    head,
    list,
    unread.length > 0 && section("Not decoded", h(".stack", paged(unread, unreadRow))),
  );
}

function turnView(turn) {
  const bubble = (who, text, name = "") =>
    text && h(`.bubble.${name}`, h("h4", who), h("pre", cut(text, 20000)));
  return section(
    `The turn · ${turn.model}`,
    bubble("The prompt", turn.prompt),
    bubble(
      turn.results > 1 ? `The last of ${turn.results} tool results` : "The tool's result",
      turn.result,
    ),
    bubble("The model said", turn.text, "model"),
    turn.calls.map((call) =>
      bubble(`The model called ${call.name}`, JSON.stringify(call.input, null, 2), "model"),
    ),
  );
}

export function exchangeDetails(exchange) {
  const isCall = exchange.protocol === "mcp";
  const pairs = [
    [isCall ? "Server" : "Host", h("code", exchange.host)],
    ["Status", exchange.status ?? "no reply"],
    ["Process", processLink(exchange.process)],
    ["Call", claimLink(exchange.claim)],
    ["Disclosure", exchange.disclosure && badge(exchange.disclosure, toneOf(exchange))],
    ["Sent", [momentLink(exchange.time), " · ", eventLink(exchange.seq)]],
  ];
  const sides = async () => {
    const kept = exchange.decoded === null ? null : await source.content(exchange.decoded);
    const decoded = kept && !kept.note ? JSON.parse(kept.data) : {};
    const headers = (lines) =>
      lines?.length > 0 &&
      h("details", h("summary", counted(lines.length, "header")), h("pre.code", lines.join("\n")));
    return [
      decoded.model && turnView(decoded.model),
      section(
        isCall ? "Arguments" : "Request",
        headers(decoded.request),
        contentView(exchange.request),
      ),
      section(
        isCall ? "Result" : "Response",
        headers(decoded.response),
        contentView(exchange.response),
      ),
    ];
  };
  return [h("h2", h("code", exchange.title)), fields(pairs), soon(sides)];
}
