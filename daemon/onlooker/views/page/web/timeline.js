// Playing a run: the controls, the lanes, and the moment under the playhead.

import { button, choice } from "./components.js";
import { fill, h } from "./dom.js";
import { seconds } from "./format.js";
import { icon } from "./icons.js";
import { Lanes } from "./lanes.js";
import { filesPane, processesPane, terminalPane } from "./panes.js";
import { address, go, note, numberAt } from "./route.js";
import { isGitsOwn, isRoutine, processTree, run } from "./run.js";
import { testsAt } from "./tests.js";

const SPEEDS = { "0.1×": 0.1, "1×": 1, "10×": 10, "100×": 100 };
const LEGEND = {
  read: "reads",
  write: "writes",
  network: "connects",
  good: "in a call",
  bad: "contradicted",
  odd: "undisclosed",
};

const LOOP_LENGTH = 16;

/** The moments worth stopping at. Of an effect that a loop repeats, only the last is one. */
function stopsOf(effects) {
  const keys = effects.map(
    (each) => `${each.claim} ${each.kind} ${each.path ?? each.program ?? each.peer ?? each.id}`,
  );
  const isLast = (effect, n) =>
    effect.findings.length || !keys.slice(n + 1, n + 1 + LOOP_LENGTH).includes(keys[n]);
  const times = effects
    .filter(isLast)
    .map((each) => (each.type === "change" ? each.ended : each.time));
  return times.sort((one, other) => one - other);
}

export function timelineView() {
  const { duration } = run.summary;
  const tree = processTree();
  const stops = stopsOf(run.effects.filter((effect) => !isRoutine(effect) && !isGitsOwn(effect)));
  let speed = duration < 3 ? "0.1×" : duration < 120 ? "1×" : "10×";
  let [time, playing, noting, noted] = [0, null, null, NaN];

  const lanes = new Lanes(seek);
  const panes = [processesPane(tree), filesPane(), terminalPane()];
  const [clock, tests] = [h("output.clock"), h("output.tags")];
  const range = { type: "range", min: 0, max: duration, step: "any", "aria-label": "Time" };
  const slider = h("input.scrubber", { ...range, oninput: () => seek(Number(slider.value)) });
  const routine = h("input", {
    type: "checkbox",
    onchange: () => go({ routine: routine.checked || null }),
  });
  const play = button("Play or pause (space)", icon("play"), toggle);
  play.classList.add("primary");

  function seek(to) {
    time = Math.min(Math.max(to, 0), duration);
    slider.value = time;
    fill(clock, seconds(time), h("span", ` / ${seconds(duration)}`));
    fill(tests, testsAt(time));
    lanes.moveTo(time);
    for (const pane of panes) pane.show(time);
    // Browsers limit how often an address may change.
    clearTimeout(noting);
    noting = setTimeout(noteTime, 150);
  }

  /** Unless a link to another moment was followed since, which is not shown yet. */
  function noteTime() {
    if (!element.isConnected || address().view !== "timeline" || numberAt("t") !== noted) return;
    note({ t: time.toFixed(6) });
    noted = numberAt("t");
  }

  /** Follow the address. The playhead, which may be ahead of it, moves only if `t` has changed. */
  function update() {
    routine.checked = Boolean(address().routine);
    lanes.show(tree.filter((process) => routine.checked || !isRoutine(process)));
    const hasMoved = numberAt("t") !== noted;
    noted = numberAt("t");
    seek(hasMoved ? (noted ?? duration) : time);
  }

  function toggle() {
    if (!playing && time >= duration) seek(0);
    const own = (playing = playing ? null : { last: performance.now() });
    fill(play, icon(playing ? "pause" : "play"));
    const frame = () => {
      if (playing !== own || !element.isConnected) return;
      const now = performance.now();
      seek(time + ((now - own.last) / 1000) * SPEEDS[speed]);
      own.last = now;
      if (time >= duration) toggle();
      else requestAnimationFrame(frame);
    };
    if (playing) requestAnimationFrame(frame);
  }

  const keys = {
    " ": toggle,
    ArrowLeft: () => seek(stops.findLast((stop) => stop < time) ?? 0),
    ArrowRight: () => seek(stops.find((stop) => stop > time) ?? duration),
    Home: () => seek(0),
    End: () => seek(duration),
    "+": () => lanes.zoom(2),
    "=": () => lanes.zoom(2),
    "-": () => lanes.zoom(0.5),
  };
  const controls = h(
    ".bar.controls",
    button("Previous effect (←)", icon("back"), keys.ArrowLeft),
    play,
    button("Next effect (→)", icon("onward"), keys.ArrowRight),
    clock,
    slider,
    choice(Object.keys(SPEEDS), speed, (name) => (speed = name)),
    button("Zoom out (-)", icon("minus"), keys["-"]),
    button("Zoom in (+)", icon("plus"), keys["+"]),
    button("The events at this moment", icon("events"), () =>
      go({ view: "events", t: time.toFixed(6) }),
    ),
  );
  const legend = Object.entries(LEGEND).map(([name, words]) =>
    h(`span.key.${name}`, h("span.dot"), words),
  );
  const footer = h(
    ".bar.footer",
    legend,
    tests,
    h("span.hint", "Ctrl-scroll zooms, Shift-scroll pans"),
    h("label", routine, "Housekeeping"),
  );
  const player = h(".card.player", controls, lanes.element, footer);
  const element = h(".page.wide.timeline", player, h(".panes", panes));
  update();
  return Object.assign(element, { keys, update });
}
