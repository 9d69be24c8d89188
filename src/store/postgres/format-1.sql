CREATE TABLE subagents.format (version bigint NOT NULL);

-- A worker is alive until `expires`, by the database's clock.
CREATE TABLE subagents.workers (id uuid PRIMARY KEY, expires timestamptz NOT NULL);

CREATE VIEW subagents.live AS SELECT id FROM subagents.workers WHERE expires > clock_timestamp();

CREATE TABLE subagents.roots (
    id         uuid PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    owner      uuid,
    generation bigint NOT NULL DEFAULT 0,
    position   bigint NOT NULL DEFAULT 0,
    updated    bigint NOT NULL,
    at_rest    boolean NOT NULL DEFAULT true,
    wake_at    bigint,
    wanted     text[] NOT NULL DEFAULT '{}'
);

CREATE INDEX ON subagents.roots (id) WHERE NOT at_rest;

CREATE TABLE subagents.pages (
    root  uuid NOT NULL,
    first bigint NOT NULL,
    body  bytea NOT NULL,
    PRIMARY KEY (root, first)
);

-- Compressing each page would cost more than the rest of its commit.
ALTER TABLE subagents.pages ALTER body SET STORAGE EXTERNAL;

-- Which pages hold an agent's journal, by the last number in each.
CREATE TABLE subagents.marks (
    agent uuid NOT NULL,
    last  bigint NOT NULL,
    first bigint NOT NULL,
    PRIMARY KEY (agent, last)
);

CREATE TABLE subagents.agents (
    agent uuid PRIMARY KEY,
    root  uuid NOT NULL,
    body  bytea NOT NULL
) WITH (fillfactor = 70);

CREATE INDEX ON subagents.agents (root);

-- A call from `worker` to the tree's owner, or a message from the owner to `worker`.
CREATE TABLE subagents.mail (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    root    uuid NOT NULL,
    worker  uuid NOT NULL,
    is_call boolean NOT NULL,
    body    bytea NOT NULL
);
