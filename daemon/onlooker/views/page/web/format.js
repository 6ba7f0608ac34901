// Numbers, times and names as people read them.

export function number(count) {
  return count.toLocaleString("en");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function seconds(time, digits = 3) {
  return time === null || time === undefined ? "" : `${time.toFixed(digits)} s`;
}

export function size(bytes) {
  const unit = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return unit ? `${(bytes / 1000 ** unit).toFixed(1)} ${" kMGT"[unit]}B` : `${bytes} B`;
}

export function basename(path) {
  return path.slice(path.lastIndexOf("/") + 1) || path;
}

export function peerName(host, peer) {
  return host && !peer.startsWith(`${host}:`) ? `${host} (${peer})` : peer;
}

export function cut(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function commandLine(argv) {
  const quoted = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return argv.map(quoted).join(" ");
}

export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
