-- Where notices go. With no channel a step writes none, so a ledger with no server pays nothing.
CREATE TABLE sayso.channels (
    id     TEXT PRIMARY KEY,  -- a hash: the address holds a secret
    served DOUBLE PRECISION NOT NULL
);

CREATE TABLE sayso.outbox (
    channel  TEXT NOT NULL,
    request  TEXT NOT NULL,
    version  BIGINT NOT NULL,
    state    TEXT NOT NULL,
    at       DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    due      DOUBLE PRECISION NOT NULL,  -- of the next attempt, which a claim moves past its own end
    PRIMARY KEY (channel, request, version)
);

CREATE INDEX outbox_by_due ON sayso.outbox (channel, due);
