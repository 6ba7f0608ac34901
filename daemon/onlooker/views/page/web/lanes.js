// The timeline's picture: an axis, a lane for the log, and a lane for each process.

import { h, plain } from "./dom.js";
import { cut } from "./format.js";
import { go } from "./route.js";
import { isAlive, local, processName, run, toneOf } from "./run.js";

const AXIS = 26;
const TOP = AXIS + 32;
const LANE = 22;
const MARGIN = 14;
const SHORTEST = 1e-4;

export class Lanes {
  /** `seek` is told of each moment that the user points at. */
  constructor(seek) {
    this.processes = [];
    this.time = 0;
    [this.from, this.to] = [0, run.summary.duration];
    this.canvas = h("canvas", { role: "img", "aria-label": "A lane for each process, over time" });
    this.spacer = h("div");
    this.element = h(".lanes", { onscroll: () => this.draw() }, this.canvas, this.spacer);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
    this.canvas.addEventListener("wheel", (wheel) => this.turn(wheel), { passive: false });
    this.canvas.addEventListener("pointerdown", (down) => {
      const process = this.processAt(down.offsetY);
      const claim = down.offsetY > AXIS && down.offsetY < TOP && this.claimAt(down.offsetX);
      if (down.offsetX < this.labels) return process && go({ process: process.id });
      if (claim) go({ claim: claim.id });
      this.canvas.setPointerCapture(down.pointerId);
      seek(this.timeAt(down.offsetX));
    });
    this.canvas.addEventListener("pointermove", (move) => {
      this.canvas.title = plain(this.processAt(move.offsetY)?.command.slice(0, 300) ?? "");
      if (this.canvas.hasPointerCapture(move.pointerId)) seek(this.timeAt(move.offsetX));
    });
  }

  show(processes) {
    this.processes = processes;
    this.element.style.height = `${TOP + processes.length * LANE + 8}px`;
    this.draw();
  }

  /** Move the playhead, and the window if it has left that. */
  moveTo(time) {
    this.time = time;
    const span = this.to - this.from;
    if (time < this.from || time > this.to)
      this.frame(time - span * (time > this.to ? 0.1 : 0.9), span);
    else this.draw();
  }

  zoom(factor, around = this.time) {
    const span = Math.max((this.to - this.from) / factor, SHORTEST);
    this.frame(around - ((around - this.from) * span) / (this.to - this.from), span);
  }

  frame(from, span) {
    const width = Math.min(span, run.summary.duration);
    this.from = Math.min(Math.max(from, 0), run.summary.duration - width);
    this.to = this.from + width;
    this.element.dataset.span = width;
    this.draw();
  }

  turn(wheel) {
    const sideways = wheel.shiftKey ? wheel.deltaY + wheel.deltaX : wheel.deltaX;
    const span = this.to - this.from;
    if (wheel.ctrlKey || wheel.metaKey)
      this.zoom(Math.exp(-wheel.deltaY / 200), this.timeAt(wheel.offsetX));
    else if (wheel.shiftKey || Math.abs(sideways) > Math.abs(wheel.deltaY))
      this.frame(this.from + (sideways * span) / this.width, span);
    else return;
    wheel.preventDefault();
  }

  /** The width of the column of names. */
  get labels() {
    return Math.min(210, Math.round(this.element.clientWidth * 0.38));
  }

  get width() {
    return Math.max(this.element.clientWidth - this.labels - 2 * MARGIN, 1);
  }

  x(time) {
    const x = this.labels + MARGIN + ((time - this.from) / (this.to - this.from)) * this.width;
    return Math.min(Math.max(x, -100), 20000);
  }

  timeAt(x) {
    return this.from + ((x - this.labels - MARGIN) / this.width) * (this.to - this.from);
  }

  processAt(y) {
    return y < TOP ? null : this.processes[Math.floor((y - TOP + this.element.scrollTop) / LANE)];
  }

  claimAt(x) {
    const spans = run.claims.filter((claim) => claim.began !== null);
    return spans.findLast((claim) => this.x(claim.began) - 2 <= x && x <= this.x(endOf(claim)) + 4);
  }

  draw() {
    const { clientWidth: width, clientHeight: height, scrollTop } = this.element;
    if (!width) return;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    this.spacer.style.height = `${Math.max(TOP + this.processes.length * LANE - height, 0)}px`;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {
      font: `12px ${getComputedStyle(this.element).fontFamily}`,
      textBaseline: "middle",
    });
    this.pen = pen;
    this.colours = {};
    const first = Math.floor(scrollTop / LANE);
    const lanes = this.processes
      .slice(first, first + Math.ceil(height / LANE))
      .map((process, index) => [process, TOP + (first + index) * LANE - scrollTop]);
    this.clipped(this.labels, TOP, () => lanes.forEach((lane) => this.drawLane(...lane)));
    this.clipped(0, TOP, () => lanes.forEach((lane) => this.drawLabel(...lane)), this.labels - 8);
    this.clipped(this.labels, 0, () => {
      this.drawAxis(height);
      this.drawLog();
      this.drawGaps(height);
      this.drawMarks(height);
      this.drawPlayhead(height);
    });
    this.ink("muted");
    pen.fillText(`The ${run.account}`, 14, AXIS + 16);
    this.ink("line");
    pen.fillRect(0, TOP - 1, width, 1);
    pen.fillRect(0, AXIS, width, 1);
    pen.fillRect(this.labels, 0, 1, height);
  }

  /** Take up one of the theme's colours. Only a property that uses it tells light from dark. */
  ink(name, globalAlpha = 1) {
    if (!this.colours[name]) this.spacer.style.color = `var(--${name})`;
    const colour = (this.colours[name] ??= getComputedStyle(this.spacer).color);
    Object.assign(this.pen, { fillStyle: colour, strokeStyle: colour, globalAlpha });
  }

  clipped(x, y, draw, width = 20000) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(x, y, width, 20000);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  bar(from, to, y, height, least = 2) {
    const width = Math.max(this.x(to) - this.x(from), least);
    this.pen.beginPath();
    this.pen.roundRect(this.x(from), y, width, height, 3);
    this.pen.fill();
    return width;
  }

  drawLane(process, y) {
    this.ink(toneOf(process), 0.24);
    const end = process.ended ?? run.summary.duration;
    const length = this.bar(process.born, end, y + 4, LANE - 8, 4);
    this.drawCommand(process, this.x(process.born), length, y);
    const rows = { read: [y + 5, 5], write: [y + 11, 6], network: [y + 4, 14], exec: [y + 3, 16] };
    for (const [sort, [top, height]] of Object.entries(rows)) {
      this.ink(sort === "exec" ? toneOf(process) : sort);
      for (const [from, to] of process.marks[sort] ?? []) {
        if (to >= this.from && from <= this.to)
          this.pen.fillRect(this.x(from), top, Math.max(this.x(to) - this.x(from), 1.5), height);
      }
    }
  }

  /** Beside its bar, on whichever side has room. */
  drawCommand(process, x, length, y) {
    const call = process.first && run.claims[process.claim];
    const words = plain(cut(local(call ? call.subject : process.command), 70));
    const width = this.pen.measureText(words).width;
    this.ink("muted");
    if (x + length < this.labels || x > this.element.clientWidth || !process.marks.exec) return;
    if (x + length + width + 16 < this.element.clientWidth)
      this.pen.fillText(words, x + length + 8, y + LANE / 2 + 1);
    else if (x - width - 16 > this.labels)
      this.pen.fillText(words, x - width - 8, y + LANE / 2 + 1);
  }

  drawLabel(process, y) {
    const x = 14 + Math.min(process.depth, 8) * (this.labels / 19);
    this.ink(toneOf(process));
    this.pen.beginPath();
    this.pen.arc(x + 3, y + LANE / 2, 3, 0, 2 * Math.PI);
    this.pen.fill();
    this.ink(isAlive(process, this.time) ? "ink" : "muted");
    this.pen.fillText(plain(processName(process.id)), x + 12, y + LANE / 2 + 1);
  }

  drawAxis(height) {
    const rough = ((this.to - this.from) * 110) / this.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= rough);
    const digits = Math.max(-Math.floor(Math.log10(step)), 0);
    for (let count = Math.ceil(this.from / step); count * step <= this.to; count++) {
      const x = this.x(count * step);
      this.ink("line", 0.7);
      this.pen.fillRect(x, 0, 1, height);
      this.ink("muted");
      this.pen.fillText(`${(count * step).toFixed(digits)} s`, x + 6, AXIS / 2 + 1);
    }
  }

  drawLog() {
    for (const claim of run.claims.filter((each) => each.began !== null)) {
      this.ink(toneOf(claim));
      const width = this.bar(claim.began, endOf(claim), AXIS + 7, 18, 4);
      const name = plain(claim.tool);
      this.ink("surface");
      if (this.pen.measureText(name).width + 10 < width)
        this.pen.fillText(name, Math.max(this.x(claim.began), this.labels) + 5, AXIS + 17);
    }
    for (const finding of run.findings.filter((each) => each.time !== null)) {
      this.ink(toneOf(finding));
      this.pen.fill(new Path2D(`M${this.x(finding.time) - 5} ${AXIS - 3}h10l-5 8z`));
    }
  }

  drawGaps(height) {
    for (const gap of run.gaps.filter((each) => each.since !== null && each.matters)) {
      const left = Math.max(this.x(gap.since), this.labels - 8);
      const right = Math.min(this.x(gap.until), this.element.clientWidth);
      const hatch = () => {
        this.ink("unsure", 0.45);
        this.pen.beginPath();
        for (let x = left - height; x < right + 6; x += 7) {
          this.pen.moveTo(x, height);
          this.pen.lineTo(x + height, 0);
        }
        this.pen.stroke();
      };
      if (gap.until >= this.from && gap.since <= this.to)
        this.clipped(left, AXIS, hatch, Math.max(right - left, 6));
    }
  }

  /** What was done to the run from outside, such as a new phase or a freeze. */
  drawMarks(height) {
    this.ink("network");
    for (const { kind, value, time } of run.summary.marks) {
      for (let y = AXIS; y < height; y += 8) this.pen.fillRect(this.x(time), y, 1, 4);
      this.pen.fillText(plain(cut(`${kind} ${value}`, 40)), this.x(time) + 5, height - 10);
    }
  }

  drawPlayhead(height) {
    const x = this.x(this.time);
    this.ink("accent");
    this.pen.fillRect(x - 0.75, 0, 1.5, height);
    this.pen.fill(new Path2D(`M${x - 5} 0h10v6l-5 5l-5 -5z`));
  }
}

function endOf(claim) {
  const shell = claim.effects.find((effect) => effect.type === "process");
  return Math.max(claim.began, shell?.ended ?? claim.time ?? claim.effects.at(-1)?.time ?? 0);
}
