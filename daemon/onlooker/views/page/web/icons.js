import { svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const SHIELD = "M12 3l7.5 3v5.5c0 4.5-3 8-7.5 9.5-4.5-1.5-7.5-5-7.5-9.5V6z";
const PATHS = {
  eye: "M2 12s3.6-7 10-7 10 7 10 7-3.6 7-10 7S2 12 2 12zM12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6z",
  verified: `${SHIELD}M9 12l2.2 2.2L15.3 10`,
  violated: `${SHIELD}M9.5 9.5l5 5M14.5 9.5l-5 5`,
  inconclusive: `${SHIELD}M12 8v4.5M12 15.8v.1`,
  confirmed: "M5 12.5l4.5 4.5L19 7.5",
  contradicted: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  undecided: "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4M12 18v.1",
  unchecked: "M7 12h10",
  undisclosed: "M12 6v7.5M12 18v.1",
  conversation: "M4 5h16v11H10l-4 4v-4H4z",
  timeline: "M4 6h9M8 12h12M6 18h8",
  wire: "M4 8h15l-4-4M20 16H5l4 4",
  nonces:
    "M6 3.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM18 15.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM8.5 6H15a3 3 0 0 1 0 6H9a3 3 0 0 0 0 6h6.5",
  events: "M9 6h11M9 12h11M9 18h11M4.5 6v.1M4.5 12v.1M4.5 18v.1",
  process: "M5 7l5 5-5 5M13 17h6",
  change: "M6 3h8l5 5v13H6zM14 3v5h5",
  connection: `${RING}M3 12h18M12 3c3.5 4 3.5 14 0 18M12 3c-3.5 4-3.5 14 0 18`,
  gap: "M3 12h4M10 12h4M17 12h4",
  search: "M11 4.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM16 16l4.5 4.5",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
  link: "M10 14l4-4M9 8l2-2a4.2 4.2 0 0 1 7 7l-2 2M15 16l-2 2a4.2 4.2 0 0 1-7-7l2-2",
  play: "M8 5l11 7-11 7z",
  pause: "M8.5 5v14M15.5 5v14",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  onward: "M9 6l6 6-6 6",
  back: "M15 6l-6 6 6 6",
};

export function icon(name) {
  const shape = svg("path", { d: PATHS[name] });
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, shape);
}
