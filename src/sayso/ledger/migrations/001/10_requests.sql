CREATE TABLE sayso.requests (
    seq          SERIAL_KEY,
    id           TEXT NOT NULL UNIQUE,
    owner        TEXT NOT NULL,
    key          TEXT,
    tool         TEXT NOT NULL,
    effect       TEXT NOT NULL,     -- this and the risk are in the body too, but outlast pruning here
    risk         TEXT NOT NULL,
    digest       TEXT NOT NULL,
    first_digest TEXT,              -- of the call that was first proposed, if an edit changed it
    audience     TEXT,              -- the roles that decide, as a JSON list; NULL if the owner does
    run          TEXT,
    state        TEXT NOT NULL,
    version      BIGINT NOT NULL,   -- every step is a compare-and-set on this
    due          DOUBLE PRECISION,  -- the deadline until it starts, the end of its lease while it runs
    closed       DOUBLE PRECISION,  -- until then, the same call finds this request again

    -- The latest step, which a trigger copies to the audit: one statement makes a step and its event.
    event        BIGINT NOT NULL,   -- its seq there
    event_at     DOUBLE PRECISION NOT NULL,
    event_kind   TEXT NOT NULL,
    event_actor  TEXT,
    event_detail TEXT NOT NULL,

    progress     TEXT,              -- JSON: approvals, claims, receipt
    body         TEXT               -- JSON: the request as proposed; empty if it is long, NULL once pruned
);

-- SQLite writes the whole of a row at each step, so a long body stands apart.
CREATE TABLE sayso.long_bodies (
    request TEXT PRIMARY KEY,  -- its id
    body    TEXT NOT NULL
);

-- Each index that a step touches is one more page to sync, so most are partial.
CREATE UNIQUE INDEX requests_by_key ON sayso.requests (owner, key) WHERE key IS NOT NULL;
CREATE INDEX requests_by_owner ON sayso.requests (owner, seq);
CREATE INDEX requests_by_audience ON sayso.requests (audience, seq) WHERE audience IS NOT NULL;
CREATE INDEX requests_by_run ON sayso.requests (run, seq) WHERE run IS NOT NULL;
CREATE INDEX requests_by_due ON sayso.requests (due) WHERE due IS NOT NULL;
CREATE INDEX requests_open ON sayso.requests (owner, digest) WHERE closed IS NULL;
CREATE INDEX requests_open_edited ON sayso.requests (owner, first_digest)
    WHERE closed IS NULL AND first_digest IS NOT NULL;
CREATE INDEX requests_waiting_by_owner ON sayso.requests (owner, state, seq)
    WHERE state = 'pending' OR state = 'unknown';
CREATE INDEX requests_waiting_by_audience ON sayso.requests (audience, state, seq)
    WHERE (state = 'pending' OR state = 'unknown') AND audience IS NOT NULL;

CREATE TABLE sayso.events (
    seq     SERIAL_KEY,
    at      DOUBLE PRECISION NOT NULL,
    kind    TEXT NOT NULL,
    actor   TEXT,
    owner   TEXT,
    tool    TEXT,
    run     TEXT,
    request BIGINT,  -- its seq
    earlier BIGINT,  -- the event of that request's step before, which spares every step the page of an index
    detail  TEXT NOT NULL
);

CREATE INDEX events_by_run ON sayso.events (run) WHERE run IS NOT NULL AND request IS NULL;

CREATE TABLE sayso.halts (
    tools   TEXT PRIMARY KEY,  -- the glob as it was given
    pattern TEXT NOT NULL      -- the same for LIKE
);
