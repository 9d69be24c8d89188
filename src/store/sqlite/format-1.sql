CREATE TABLE roots (
    tree       INTEGER PRIMARY KEY,
    id         BLOB NOT NULL UNIQUE,
    name       TEXT NOT NULL UNIQUE,
    owner      BLOB,
    generation INTEGER NOT NULL DEFAULT 0,
    position   INTEGER NOT NULL DEFAULT 0,
    updated    INTEGER NOT NULL,
    at_rest    INTEGER NOT NULL DEFAULT 1
) STRICT;

CREATE TABLE pages (
    page  INTEGER PRIMARY KEY,
    tree  INTEGER NOT NULL,
    first INTEGER NOT NULL,
    body  BLOB NOT NULL,
    UNIQUE (tree, first)
) STRICT;

-- Which pages hold an agent's journal, by the last number in each.
CREATE TABLE marks (
    tree  INTEGER NOT NULL,
    agent BLOB NOT NULL,
    last  INTEGER NOT NULL,
    page  INTEGER NOT NULL,
    PRIMARY KEY (tree, agent, last)
) STRICT, WITHOUT ROWID;

CREATE TABLE agents (
    tree  INTEGER NOT NULL,
    agent BLOB NOT NULL,
    body  BLOB NOT NULL,
    PRIMARY KEY (tree, agent)
) STRICT, WITHOUT ROWID;

-- A worker is alive while it holds the lock on its file beside the database.
CREATE TABLE workers (id BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- A call from `worker` to the tree's owner, or a message from the owner to `worker`.
CREATE TABLE mail (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    root    BLOB NOT NULL,
    worker  BLOB NOT NULL,
    is_call INTEGER NOT NULL,
    body    BLOB NOT NULL
) STRICT;
