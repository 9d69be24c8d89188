-- From format 2 to format 3. No record is rewritten: format 3 only has more kinds of them.

DELETE FROM subagents.workers;
DELETE FROM subagents.mail;

-- It makes an older release's way of joining fail.
ALTER TABLE subagents.workers ADD CONSTRAINT needs_format_3 CHECK (format >= 3);

UPDATE subagents.format SET version = 3;
