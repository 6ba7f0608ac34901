// Playing a run: the controls, the lanes, and the moment under the playhead.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { Lanes } from "./lanes.js";
import { Moment } from "./moment.js";
import { button, choice } from "./parts.js";
import { go, note, numberAt, place } from "./route.js";
import { isRoutine, processTree, run } from "./run.js";
import { seconds } from "./words.js";

const SPEEDS = { "0.1×": 0.1, "1×": 1, "10×": 10, "100×": 100 };
const LEGEND = {
  read: "reads",
  write: "writes",
  network: "connects",
  good: "in a call",
  bad: "contradicted",
  odd: "undisclosed",
};

export function timelineView() {
  const { duration } = run.summary;
  const tree = processTree();
  const stops = [
    ...new Set([
      0,
      ...run.effects.filter((effect) => !isRoutine(effect)).map((effect) => effect.time),
      duration,
    ]),
  ];
  stops.sort((one, other) => one - other);
  let speed = duration < 3 ? "0.1×" : duration < 120 ? "1×" : "10×";
  let [time, playing, noting] = [0, null, null];

  const lanes = new Lanes(seek);
  const moment = new Moment();
  const clock = h("output.clock");
  const slider = h("input.scrubber", {
    type: "range",
    min: 0,
    max: duration,
    step: "any",
    "aria-label": "Time",
  });
  slider.addEventListener("input", () => seek(Number(slider.value)));
  const routine = h("input", { type: "checkbox", onchange: chooseLanes });
  const play = button("Play or pause (space)", icon("play"), toggle);
  play.classList.add("primary");

  function seek(to) {
    time = Math.min(Math.max(to, 0), duration);
    slider.value = time;
    fill(clock, seconds(time), h("span", ` / ${seconds(duration)}`));
    lanes.moveTo(time);
    moment.show(time, routine.checked);
    // Browsers limit how often an address may change.
    clearTimeout(noting);
    // A link to another moment may have been followed since, and not be shown yet.
    const noted = numberAt("t");
    const isCurrent = () => element.isConnected && place().view === "timeline";
    noting = setTimeout(
      () => isCurrent() && numberAt("t") === noted && note({ t: time.toFixed(6) }),
      150,
    );
  }

  function chooseLanes() {
    lanes.show(tree.filter((process) => routine.checked || !isRoutine(process)));
    seek(time);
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
    h("span.hint", "Ctrl-scroll zooms, Shift-scroll pans"),
    h("label", routine, "Housekeeping"),
  );
  const element = h(
    ".page.wide.timeline",
    h(".card.player", controls, lanes.element, footer),
    moment.element,
  );
  time = numberAt("t") ?? duration;
  chooseLanes();
  return Object.assign(element, { keys, seek });
}
