CREATE TABLE sayso.facts (
    seq SERIAL_KEY,
    owner TEXT NOT NULL,
    workspace TEXT NOT NULL,
    id TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (owner, workspace, id)
);
