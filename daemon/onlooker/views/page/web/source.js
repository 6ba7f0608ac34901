// Where the record comes from: the server, or the page itself. Both answer the same questions.

export const PAGE = 100;

async function get(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`the server said ${response.status}`);
  return response.json();
}

function served() {
  const given = (filters) => Object.entries(filters).filter(([, value]) => (value ?? "") !== "");
  return {
    run: () => get("run"),
    output: () => get("output"),
    content: (id) => get(`content/${id}`),
    event: (seq) => get(`event/${seq}`),
    events: (filters) => get(`events?${new URLSearchParams(given(filters))}`),
  };
}

function embedded({ run, output, contents, events }) {
  const mentions = (row, text) =>
    row.path?.includes(text) ||
    row.data?.includes(text) ||
    JSON.stringify(row.details).includes(JSON.stringify(text).slice(1, -1));

  function page({ after = 0, before, time, seq, kind, process, text }) {
    if ((seq ?? time ?? null) !== null) {
      const first = events.find((row) => (seq ? row.seq >= seq : row.time >= time));
      after = first ? first.id - 1 : Infinity;
    }
    const found = events.filter(
      (row) =>
        (before ? row.id < before : row.id > after) &&
        (!kind || row.kind === kind) &&
        ((process ?? null) === null || row.process === process) &&
        (!text || mentions(row, text)),
    );
    return before ? found.slice(-PAGE) : found.slice(0, PAGE);
  }

  function event(seq) {
    const before = events.findLast((row) => row.seq <= seq);
    const isSure =
      before?.seq === seq || (!run.summary.events_left_out && seq < events.at(-1)?.seq);
    return before && isSure ? events.find((row) => row.seq === before.seq) : null;
  }

  return {
    run: async () => run,
    output: async () => output,
    content: async (id) => contents[id] ?? null,
    event: async (seq) => event(seq),
    events: async (filters) => page(filters),
  };
}

const record = JSON.parse(document.getElementById("record").textContent);

export const source = record ? embedded(record) : served();
