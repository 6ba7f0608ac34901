// The run as it stood at one moment: its processes, its files and its terminal.

import { contentsView } from "./diff.js";
import { fill, h, paged, soon } from "./dom.js";
import { badge, choice, empty, verbOf } from "./parts.js";
import { link } from "./route.js";
import { isLight, isRoutine, local, processTree, run, toneOf } from "./run.js";
import { source } from "./source.js";
import { basename, cut, seconds, size } from "./words.js";

const TERMINAL_SIZE = 40000;

/** A pane that is drawn again only when its key changes, since playing asks for every frame. */
function pane(title, name) {
  const body = h(`.body.${name}`);
  let shown;
  const update = (key, make) => key !== shown && ((shown = key), fill(body, make()));
  const head = h(".bar", h("h3", title));
  return { element: h("section.card.pane", head, body), head, body, update };
}

function processRow(process) {
  const indent = h("span", { style: { width: `${Math.min(process.depth, 12) * 12}px` } });
  const words = [
    h("span.verb", basename(process.program)),
    h("span.object", cut(process.command.replace(/^\S+ ?/, ""), 120)),
  ];
  return link(
    `a.effect.${toneOf(process)}`,
    { process: process.id },
    indent,
    h("span.dot"),
    words,
    h("span.aside", process.pid),
  );
}

export class Moment {
  constructor() {
    this.tree = processTree();
    this.changes = run.changes.filter((change) => !change.draft);
    this.panes = {
      processes: pane("Processes", "tree"),
      files: pane("Files", "files"),
      terminal: pane("Terminal", "terminal"),
    };
    this.element = h(
      ".moment",
      Object.values(this.panes).map((each) => each.element),
    );
    this.output = [];
    this.path = null;
    source.output().then(
      (pieces) => {
        const calls = run.claims.filter(
          (claim) => claim.output !== null && claim.began !== null && claim.effects.length > 0,
        );
        const all = [
          ...calls.map((claim) => ({ time: claim.began, prompt: claim.subject })),
          ...pieces,
        ];
        all.sort((one, other) => one.time - other.time);
        const own = all.filter((piece) => piece.claim === null);
        const sources = {
          Both: all,
          Calls: all.filter((piece) => piece.claim !== null),
          Command: own,
        };
        const choose = (name) => {
          this.output = sources[name];
          this.show(this.time, this.withRoutine);
        };
        // A client that prints its log would drown what its calls printed.
        const first = calls.length && own[0]?.data.startsWith('{"') ? "Calls" : "Both";
        if (calls.length)
          this.panes.terminal.head.append(choice(Object.keys(sources), first, choose));
        choose(first);
      },
      (error) => fill(this.panes.terminal.body, `The output could not be loaded: ${error.message}`),
    );
  }

  show(time, withRoutine) {
    Object.assign(this, { time, withRoutine });
    const alive = this.tree.filter(
      (process) => process.born <= time && time <= (process.ended ?? Infinity),
    );
    this.panes.processes.update(alive.map((process) => process.id).join(), () =>
      alive.length ? paged(alive, processRow) : empty("No process is running."),
    );
    const changes = this.changes.filter(
      (change) => change.time <= time && (withRoutine || !isRoutine(change)),
    );
    this.panes.files.update(`${changes.length} ${withRoutine} ${this.path}`, () =>
      this.files(changes),
    );
    const count = this.output.findLastIndex((piece) => piece.time <= time) + 1;
    const { terminal } = this.panes;
    if (terminal.update(`${count} ${this.output.length}`, () => this.terminal(count)))
      terminal.body.scrollTop = terminal.body.scrollHeight;
  }

  /** Each file as its last change left it. The diff is that of the newest, unless one is chosen. */
  files(changes) {
    if (!changes.length) return empty("No file has changed yet.");
    const latest = new Map();
    for (const change of changes) {
      if (change.kind === "rename") latest.delete(change.source);
      if (
        change.before !== null ||
        change.after !== null ||
        !latest.has(change.path) ||
        change.kind === "delete"
      ) {
        latest.delete(change.path);
        latest.set(change.path, change);
      }
    }
    const files = [...latest.values()].reverse();
    const chosen = latest.get(this.path) ?? files[0];
    const choose = (change) => {
      this.path = this.path === change.path ? null : change.path;
      this.show(this.time, this.withRoutine);
    };
    const tab = (change) =>
      h(
        `button.file.${toneOf(change)}`,
        { "aria-pressed": change === chosen, title: change.path, onclick: () => choose(change) },
        h("span.dot"),
        h(change.kind === "delete" ? "s" : "span", basename(change.path)),
      );
    const head = link(
      "a.bar",
      { change: chosen.id },
      h("code", local(chosen.path)),
      badge(`${verbOf(chosen)} at ${seconds(chosen.time)}`, toneOf(chosen)),
    );
    const diff = () => contentsView([chosen.before, chosen.after], ["before", "after"]);
    const offer =
      chosen.weight !== null &&
      link("a.more", { change: chosen.id }, `Show the diff of ${size(chosen.weight)}`);
    return [h(".tabs", paged(files, tab, 24)), head, isLight(chosen) ? soon(diff) : offer];
  }

  terminal(count) {
    const shown = [];
    let index = count - 1;
    for (let room = TERMINAL_SIZE; index >= 0 && room > 0; index--) {
      const { prompt, data } = this.output[index];
      shown.push(
        data === undefined ? h("span.prompt", `$ ${cut(prompt, 400)}`) : data.slice(-room),
      );
      room -= (data ?? prompt).length;
    }
    return count
      ? h("pre", index >= 0 && "…\n", shown.reverse())
      : h("pre.skipped", "Nothing is printed yet.");
  }
}
