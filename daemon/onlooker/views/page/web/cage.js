// The cage that a run was in: what it used, beside its limits.

import { h } from "./dom.js";
import { fields, section } from "./components.js";
import { local } from "./run.js";
import { counted, number, seconds } from "./format.js";

const NETWORKS = { none: "none", loopback: "its own loopback", host: "the host's" };

function mebibytes(bytes) {
  return `${number(Math.round(bytes / 2 ** 20))} MiB`;
}

function peakAndLimit(peak, limit, spelled) {
  const most = limit === null ? "no limit" : `limit ${spelled(limit)}`;
  return peak === null ? most : `peak ${spelled(peak)}, ${most}`;
}

function cagePaths(paths) {
  return paths.length > 0 && paths.map((path) => h("div", h("code", local(path))));
}

export function leftBehind({ processes, threads, descriptors }) {
  const counts = Object.entries({ process: processes, thread: threads, descriptor: descriptors });
  const some = counts.filter(([, count]) => count > 0);
  return some.length > 0 && some.map(([noun, count]) => counted(count, noun)).join(", ");
}

export function cageCard({ cage }) {
  if (!cage) return null;
  const { limits, usage } = cage;
  const share = limits.cpus === null ? "no limit" : `limit ${counted(limits.cpus, "CPU")}`;
  const pairs = [
    ["CPU", [seconds(usage.cpu_seconds, 2), share].filter(Boolean).join(", ")],
    ["Throttled", usage.throttled_seconds > 0 && seconds(usage.throttled_seconds, 2)],
    ["Memory", peakAndLimit(usage.peak_memory, limits.memory, mebibytes)],
    ["OOM kills", usage.oom_kills > 0 && number(usage.oom_kills)],
    ["Pids", peakAndLimit(usage.peak_pids, limits.pids, number)],
    ["Forks refused", usage.refused_forks > 0 && number(usage.refused_forks)],
    ["Network", NETWORKS[limits.network]],
    ["Writable", cagePaths(limits.writable)],
    ["Read-only", cagePaths(limits.read_only)],
    ["Hidden", cagePaths(limits.hidden)],
  ];
  return h(".card", section("The cage", fields(pairs)));
}
