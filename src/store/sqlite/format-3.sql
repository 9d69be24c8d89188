-- From format 2 to format 3. No record is rewritten: format 3 only has more kinds of them.

-- The third column makes an older release's way of joining fail.
DROP TABLE workers;

-- A worker is alive while it holds the lock on its file beside the database. `descriptor` is another path to that
-- file, which holds even if the file is deleted.
CREATE TABLE workers (id BLOB PRIMARY KEY, descriptor TEXT NOT NULL, format INTEGER NOT NULL) STRICT, WITHOUT ROWID;

DELETE FROM mail;
