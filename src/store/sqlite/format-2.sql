-- From format 1 to format 2. A new store is made in the same two steps.

-- The second column also makes the older release's way of joining fail.
DROP TABLE workers;

-- A worker is alive while it holds the lock on its file beside the database. `descriptor` is another path to that
-- file, which holds even if the file is deleted.
CREATE TABLE workers (id BLOB PRIMARY KEY, descriptor TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Trees whose root is deleted, and whose other rows are still to be. Their numbers are not given out meanwhile.
CREATE TABLE removed (tree INTEGER PRIMARY KEY) STRICT;

ALTER TABLE roots ADD summary BLOB;

-- The parts of each tree's snapshot. They can be deleted at any time.
CREATE TABLE snapshots (tree INTEGER NOT NULL, part INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (tree, part)) STRICT;

-- Marks and status rows that are newer than those in their own tables. `weight` is a running total, and so their order.
-- A mark is an agent's 16 bytes, `last` and `page` in 8 each. A row is an agent, a length in 4 bytes, and its body.
-- Numbers are little-endian.
CREATE TABLE recent (weight INTEGER PRIMARY KEY, tree INTEGER NOT NULL, marks BLOB NOT NULL, rows BLOB NOT NULL) STRICT;

CREATE TABLE gates (name TEXT PRIMARY KEY, version INTEGER NOT NULL, body BLOB NOT NULL) STRICT;

DELETE FROM mail;
