CREATE TABLE sayso.runs (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    workspace TEXT NOT NULL,
    state TEXT NOT NULL,
    ended DOUBLE PRECISION,
    holder TEXT,
    -- When a worker may take the run: the end of its holder's lease, 0 once a decision woke it, else NULL.
    due DOUBLE PRECISION,
    updated DOUBLE PRECISION NOT NULL,
    progress TEXT NOT NULL,
    start TEXT NOT NULL
);
CREATE INDEX runs_by_owner ON sayso.runs (owner, seq);
CREATE INDEX runs_by_workspace ON sayso.runs (owner, workspace, seq) WHERE workspace <> '';
CREATE INDEX runs_unfinished ON sayso.runs (owner, conversation) WHERE ended IS NULL;
CREATE INDEX runs_due ON sayso.runs (agent, version, workspace, due) WHERE due IS NOT NULL;

-- What runs have said and done, only ever appended. The runs of one conversation share a log.
CREATE TABLE sayso.entries (
    seq SERIAL_KEY,
    log TEXT NOT NULL,
    run TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX entries_by_log ON sayso.entries (log, seq);
