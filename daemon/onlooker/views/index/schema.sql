-- Times are seconds into the run. `seq` is an event's number, as findings cite it.
-- `process`, `parent` and `claim` are ids of those tables. Columns said to be JSON are text.

CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT /* JSON */);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,  -- its place in the listing
    seq INTEGER, time REAL, pid INTEGER, process INTEGER, kind TEXT,
    path TEXT,  -- or the peer, or the pipe
    size INTEGER, error TEXT,
    details TEXT  -- JSON: the other fields of `onlooker events --json`
);

CREATE TABLE payloads (
    seq INTEGER PRIMARY KEY,
    data BLOB  -- the first bytes that a read or write carried
);

-- These three are Onlooker's own. They say where the bundle has the rest of the two tables above,
-- which is fetched when a query names them.
CREATE TABLE series (
    first_id INTEGER PRIMARY KEY, last_id INTEGER, first_seq INTEGER UNIQUE, last_seq INTEGER,
    since REAL, until REAL, process INTEGER, pid INTEGER, path TEXT
);
CREATE TABLE batches (frame INTEGER, first_seq INTEGER, carried INTEGER);
CREATE TABLE withheld (file BLOB);

CREATE TABLE processes (
    id INTEGER PRIMARY KEY, pid INTEGER, parent INTEGER, seq INTEGER, born REAL, ended REAL,
    exit_code INTEGER, program TEXT, command TEXT, cwd TEXT, disclosure TEXT, claim INTEGER,
    first INTEGER,  -- 1 if its `disclosure` and `claim` began with it, and not with its parent
    marks TEXT  -- JSON: for each sort of event, the stretches in which it had some
);

CREATE TABLE claims (
    id INTEGER PRIMARY KEY, call_id TEXT, kind TEXT, tool TEXT, subject TEXT, thread TEXT,
    log TEXT, line INTEGER, seq INTEGER, began REAL, time REAL,
    outcome TEXT, problem TEXT, fact TEXT, process INTEGER,
    events TEXT,  -- JSON
    ending TEXT,  -- how the log says that a command ended
    record INTEGER, result INTEGER, claimed INTEGER, actual INTEGER, output INTEGER  -- ids of contents
);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY, seq INTEGER, time REAL, ended REAL, process INTEGER, kind TEXT,
    file INTEGER,  -- the same number under every name that the file has had
    path TEXT, source TEXT, size INTEGER, created INTEGER, in_workspace INTEGER,
    draft INTEGER,  -- 1 for a temporary file that its writer then moved into place
    plumbing INTEGER,  -- 1 if it is how the client runs a call, such as the file for its output
    disclosure TEXT, claim INTEGER,
    growth TEXT,  -- JSON: times and sizes, if the file only grew while it was open
    before INTEGER, after INTEGER  -- ids of contents
);

CREATE TABLE connections (
    id INTEGER PRIMARY KEY, seq INTEGER, time REAL, process INTEGER, kind TEXT, peer TEXT,
    host TEXT, error TEXT, sent INTEGER, state TEXT, disclosure TEXT, claim INTEGER
);

CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY, seq INTEGER, time REAL, ended REAL, process INTEGER,
    protocol TEXT,  -- http, websocket, mcp or model
    layers TEXT, host TEXT, title TEXT, status TEXT, disclosure TEXT, claim INTEGER,
    problem TEXT,  -- why the request or the reply is not whole
    gist TEXT,  -- of a model's turn: the tools that it called, or how its words begin
    prompt TEXT,  -- a prompt after the first, if no claim has it
    request INTEGER, response INTEGER,  -- ids of contents: the bodies, with codings undone
    decoded INTEGER  -- id of a content: JSON with the headers, and what a model was told and said
);

CREATE TABLE findings (
    id INTEGER PRIMARY KEY, rule TEXT, category TEXT, severity TEXT, summary TEXT, because TEXT,
    detail TEXT, count INTEGER, time REAL, claim INTEGER,
    fails INTEGER,  -- 0 if it lies below the threshold
    events TEXT, difference TEXT,  -- JSON
    cites TEXT,  -- JSON: the claims and effects that it is about, as pairs of a sort and an id
    claimed INTEGER, actual INTEGER  -- ids of contents
);

CREATE TABLE gaps (
    id INTEGER PRIMARY KEY, cause TEXT, reason TEXT, next_step TEXT, matters INTEGER, object TEXT,
    count INTEGER, seq INTEGER, since REAL, until REAL, first_byte INTEGER, end_byte INTEGER
);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, nonce TEXT, seq INTEGER, time REAL, process INTEGER, action TEXT,
    place TEXT, host TEXT, encoding TEXT,
    file INTEGER,  -- as in `changes`; each pipe has a number too
    moved_to TEXT  -- the file's last name, if that is another
);

-- What the command printed, and with a claim, what that call's processes printed.
CREATE TABLE output (id INTEGER PRIMARY KEY, time REAL, claim INTEGER, data BLOB);

CREATE TABLE contents (
    id INTEGER PRIMARY KEY, size INTEGER,
    data BLOB,  -- perhaps only the first bytes
    unknown TEXT,  -- JSON: the ranges that the record lacks, which read as zeros
    note TEXT  -- why there is no data, or no more
);
