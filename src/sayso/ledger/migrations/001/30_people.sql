CREATE TABLE sayso.people (
    name    TEXT PRIMARY KEY,
    roles   TEXT NOT NULL,    -- a JSON list
    revoked DOUBLE PRECISION  -- the row stays, so that a revoked local user is not added again at the next start
);

CREATE TABLE sayso.credentials (
    id      TEXT PRIMARY KEY,
    hash    TEXT NOT NULL UNIQUE,
    kind    TEXT NOT NULL,
    person  TEXT NOT NULL,
    agent   TEXT,
    parent  TEXT,  -- the credential that opened this session
    created DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION
);
