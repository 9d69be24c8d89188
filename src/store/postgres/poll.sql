-- The parameters are the worker, the messages that it has read, the calls that it already has, and its runners or NULL for any.
-- Each row of the result is a 'call' on one of its trees, a 'letter' to it, a tree that needs an owner ('orphan'), or another
-- worker's tree that has a turn for it ('hiring').
CREATE OR REPLACE FUNCTION subagents.poll_mail(uuid, bigint[], bigint[], text[])
RETURNS TABLE (found_kind text, found_id bigint, found_root uuid, found_body bytea) LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY
WITH read AS (
    DELETE FROM subagents.mail WHERE id = ANY ($2::bigint[])
    -- Losing this deletion in a crash of the server would deliver a letter twice, so it is as durable as the rest.
), live AS MATERIALIZED (
    SELECT id FROM subagents.live
), waiting AS MATERIALIZED (
    SELECT m.id, m.root, m.worker, m.is_call, r.owner
    FROM subagents.mail AS m JOIN subagents.roots AS r ON r.id = m.root
    WHERE m.worker IN (SELECT id FROM live) AND m.id <> ALL ($2::bigint[] || $3::bigint[])
), busy AS MATERIALIZED (
    SELECT id, owner, coalesce(owner IN (SELECT id FROM live), false) AS owned,
        coalesce(wanted && $4::text[], wanted <> '{}') AS wants_us,
        wake_at <= extract(epoch FROM clock_timestamp()) * 1000 AS due
    FROM subagents.roots WHERE NOT at_rest
)
SELECT CASE WHEN is_call THEN 'call' ELSE 'letter' END, id, root, (SELECT body FROM subagents.mail WHERE id = waiting.id)
FROM waiting WHERE $1::uuid = CASE WHEN is_call THEN owner ELSE worker END
UNION ALL
SELECT 'orphan', 0, id, '' FROM (
    -- Its own are among them, since a claim that it gave up on may have landed since.
    SELECT id FROM busy WHERE (NOT owned OR owner = $1::uuid) AND (due OR wants_us)
    UNION
    SELECT root FROM waiting WHERE is_call AND NOT coalesce(owner IN (SELECT id FROM live), false)
) AS orphans
UNION ALL
SELECT 'hiring', 0, id, '' FROM busy WHERE owned AND wants_us AND owner <> $1::uuid
ORDER BY 2, 3;
END $$;
