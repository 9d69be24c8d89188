-- From format 1 to format 2. A new schema is made in the same two steps.

DELETE FROM subagents.workers;
DELETE FROM subagents.mail;

-- With no default, it makes the older release's way of joining fail.
ALTER TABLE subagents.workers ADD format bigint NOT NULL;

ALTER TABLE subagents.roots ADD summary bytea;

DROP INDEX subagents.agents_root_idx;
CREATE INDEX ON subagents.agents (root, agent);

-- The parts of each tree's snapshot. They can be deleted at any time.
CREATE TABLE subagents.snapshots (root uuid NOT NULL, part bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (root, part));

ALTER TABLE subagents.snapshots ALTER body SET STORAGE EXTERNAL;

CREATE TABLE subagents.gates (name text PRIMARY KEY, version bigint NOT NULL, body bytea NOT NULL) WITH (fillfactor = 50);

UPDATE subagents.format SET version = 2;
