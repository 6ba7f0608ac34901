// The run as it stood at one moment: its processes, its files and its terminal.

import { bytesView, toBytes } from "./bytes.js";
import { badge, choice, empty, folded, listRow, sentence, verbOf } from "./components.js";
import { diffView } from "./diff.js";
import { fill, h, paged, soon } from "./dom.js";
import { basename, counted, cut, seconds, size } from "./format.js";
import { address, go, link } from "./route.js";
import { isAlive, isGitsOwn, isLight, isRoutine, local, run, toneOf } from "./run.js";
import { source } from "./source.js";

const TERMINAL_SIZE = 40000;

/**
 * An element that can `show` any time. Playing asks for every frame, so `stateAt` gives a key
 * along with the function that draws, and the pane is drawn again only when the key changes.
 */
function pane(title, name, stateAt) {
  const [head, body] = [h(".bar", h("h3", title)), h(`.body.${name}`)];
  let [shown, now] = [null, 0];
  const show = (time = now) => {
    const [key, draw] = stateAt((now = time));
    if (key !== shown) fill(body, draw());
    if (key !== shown && name === "terminal") body.scrollTop = body.scrollHeight;
    shown = key;
  };
  return Object.assign(h("section.card.pane", head, body), { show });
}

function processRow(process) {
  const indent = h("span.dot", { style: { marginLeft: `${Math.min(process.depth, 12) * 12}px` } });
  const words = [basename(process.program), process.command.replace(/^\S+ ?/, ""), process.pid];
  return listRow({ process: process.id }, toneOf(process), indent, ...words);
}

export function processesPane(tree) {
  return pane("Processes", "tree", (time) => {
    const alive = tree.filter((process) => isAlive(process, time));
    const draw = () => (alive.length ? paged(alive, processRow) : empty("No process is running."));
    return [alive.map((process) => process.id).join(), draw];
  });
}

/** Each path that has changed, with the change that its file's content is from, or is still under. */
function filesAfter(changes, time) {
  const [fileAt, latest] = [new Map(), new Map()];
  const weight = (change) => (change.ended > time ? Infinity : change.ended);
  for (const change of changes) {
    const { kind, path, source: old, file } = change;
    if (kind === "rename" && fileAt.get(old) === file) fileAt.delete(old);
    const isFolderMove = kind === "rename" && change.after === null;
    for (const [name, inner] of isFolderMove ? [...fileAt] : []) {
      if (!name.startsWith(`${old}/`) || latest.get(inner).kind === "delete") continue;
      fileAt.delete(name);
      fileAt.set(path + name.slice(old.length), inner);
    }
    // A deleted name stays listed, but tells nothing of the file's other names.
    const key = kind === "delete" ? change : file;
    const known = latest.get(key);
    if (!known || (change.after !== null && weight(change) >= weight(known)))
      latest.set(key, change);
    fileAt.set(path, key);
  }
  return [...fileAt].map(([path, key]) => ({ path, change: latest.get(key) }));
}

/** The last point at which a file that is still being written is known: a time and a size. */
function grownBy(change, time) {
  return change.growth?.findLast(([when]) => when <= time);
}

async function unfinishedView({ path, change }, time) {
  const [when, length] = grownBy(change, time) ?? [];
  const content = length !== undefined && (await source.content(change.after));
  const notice = (words) => h("p.notice.unsure", sentence(`It is still being written. ${words}`));
  if (!content?.data || content.unknown.length)
    return notice(`\`onlooker cat BUNDLE ${path} --at TIME\` gives its bytes at any moment.`);
  let count = 0;
  const written = [...content.data].filter((letter) => (count += toBytes(letter).length) <= length);
  return [
    notice(`At ${seconds(when, 6)} it had ${counted(length, "byte")}.`),
    bytesView(written.join("")),
  ];
}

function fileView(file, time) {
  const { path, change } = file;
  const isOpen = change.ended > time;
  const words = isOpen
    ? `open since ${seconds(change.time)}`
    : `${verbOf(change)} at ${seconds(change.ended)}`;
  const target = { change: change.id };
  const head = link("a.bar", target, h("code", local(path)), badge(words, toneOf(change)));
  if (isOpen) return [head, soon(() => unfinishedView(file, time))];
  if (change.weight === null) return head;
  const whole = { ...change, before: change.overwritten };
  return [
    head,
    isLight(change)
      ? diffView(whole)
      : link("a.more", target, `Show the diff of ${size(change.weight)}`),
  ];
}

/** The workspace's own files come first, and the newest of those is shown unless one is chosen. */
function filesView(changes, time) {
  const rank = ({ change }) =>
    4 * isGitsOwn(change) + 2 * !change.in_workspace + (change.weight === null);
  const files = filesAfter(changes, time).sort(
    (one, other) => rank(one) - rank(other) || other.change.seq - one.change.seq,
  );
  const chosen = files.find(({ path }) => path === address().file) ?? files[0];
  const tab = ({ path, change }) => {
    const onclick = () => go({ file: path === address().file ? null : path });
    const name = h(change.kind === "delete" ? "s" : "span", basename(path));
    return h(
      `button.file.${toneOf(change)}`,
      { "aria-pressed": path === chosen.path, title: path, onclick },
      h("span.dot"),
      name,
    );
  };
  const { true: git = [], false: own = [] } = Object.groupBy(files, ({ change }) =>
    isGitsOwn(change),
  );
  return [
    h(".tabs", paged(own, tab, 24)),
    folded(`and ${git.length} under .git`, git, tab),
    fileView(chosen, time),
  ];
}

export function filesPane() {
  return pane("Files", "files", (time) => {
    const { routine, file } = address();
    const changes = run.changes.filter(
      (each) => !each.draft && each.time <= time && (routine || !isRoutine(each)),
    );
    const open = changes
      .filter((each) => each.ended > time)
      .map((each) => [each.id, grownBy(each, time)]);
    const draw = () =>
      changes.length ? filesView(changes, time) : empty("No file has changed yet.");
    return [`${changes.length} ${routine} ${file} ${open}`, draw];
  });
}

function terminalView(output, count) {
  const shown = [];
  let index = count - 1;
  for (let room = TERMINAL_SIZE; index >= 0 && room > 0; index--) {
    const { prompt, data } = output[index];
    shown.push(data === undefined ? h("span.prompt", `$ ${cut(prompt, 400)}`) : data.slice(-room));
    room -= (data ?? prompt).length;
  }
  return count
    ? h("pre", index >= 0 && "…\n", shown.reverse())
    : h("pre.skipped", "Nothing is printed yet.");
}

export function terminalPane() {
  let output = [];
  const element = pane("Terminal", "terminal", (time) => {
    const count = output.findLastIndex((piece) => piece.time <= time) + 1;
    return [`${count} ${output.length}`, () => terminalView(output, count)];
  });
  const load = async () => {
    const calls = run.claims.filter(
      (claim) => claim.output !== null && claim.began !== null && claim.effects.length > 0,
    );
    const prompts = calls.map((claim) => ({ time: claim.began, prompt: claim.subject }));
    const all = [...prompts, ...(await source.output())].sort(
      (one, other) => one.time - other.time,
    );
    const { true: own = [], false: ofCalls = [] } = Object.groupBy(
      all,
      (piece) => piece.claim === null,
    );
    const sources = { Both: all, Calls: ofCalls, Command: own };
    const choose = (name) => {
      output = sources[name];
      element.show();
    };
    // A client that prints its log would drown what its calls printed.
    const first = calls.length && own[0]?.data.startsWith('{"') ? "Calls" : "Both";
    choose(first);
    return calls.length > 0 && choice(Object.keys(sources), first, choose);
  };
  element.firstChild.append(soon(load));
  return element;
}
