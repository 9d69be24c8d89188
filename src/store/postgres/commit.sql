-- One statement, so a commit is one round trip and a paused client can hold no lock.
CREATE OR REPLACE FUNCTION subagents.commit_writes(
    uuid[], uuid[], bigint[],
    bigint[], bigint[], boolean[], bigint[], text[],
    uuid[], bigint[], bytea[],
    uuid[], uuid[], bigint[], bigint[],
    uuid[], uuid[], bytea[],
    bigint[],
    uuid[], uuid[], bytea[],
    bytea[],
    uuid[], bigint[], bytea[]
) RETURNS TABLE (written_roots uuid[], hints_sent bigint) LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY
WITH held AS (
    UPDATE subagents.roots AS r
    SET position = w.position, updated = w.updated, at_rest = w.at_rest, wake_at = w.wake_at,
        wanted = string_to_array(w.wanted, E'\n'), summary = w.summary
    FROM unnest($1::uuid[], $2::uuid[], $3::bigint[], $4::bigint[], $5::bigint[], $6::boolean[], $7::bigint[], $8::text[], $23::bytea[])
            AS w (id, owner, generation, position, updated, at_rest, wake_at, wanted, summary),
        subagents.roots AS old
    WHERE r.id = w.id AND old.id = w.id AND r.owner = w.owner AND r.generation = w.generation
        AND w.owner IN (SELECT id FROM subagents.live)
    RETURNING r.id, NOT r.wanted <@ old.wanted AS wants_more
), pages AS (
    INSERT INTO subagents.pages
    SELECT * FROM unnest($9::uuid[], $10::bigint[], $11::bytea[]) AS p (root, first, body)
    WHERE root IN (SELECT id FROM held)
), marks AS (
    INSERT INTO subagents.marks
    SELECT agent, last, first FROM unnest($12::uuid[], $13::uuid[], $14::bigint[], $15::bigint[]) AS m (root, agent, last, first)
    WHERE root IN (SELECT id FROM held)
), agents AS (
    INSERT INTO subagents.agents
    SELECT agent, root, body FROM unnest($16::uuid[], $17::uuid[], $18::bytea[]) AS a (root, agent, body)
    WHERE root IN (SELECT id FROM held)
    ON CONFLICT (agent) DO UPDATE SET body = excluded.body
), snapshots AS (
    INSERT INTO subagents.snapshots
    SELECT * FROM unnest($24::uuid[], $25::bigint[], $26::bytea[]) AS s (root, part, body)
    WHERE root IN (SELECT id FROM held)
    ON CONFLICT (root, part) DO UPDATE SET body = excluded.body
), answered AS (
    DELETE FROM subagents.mail WHERE id = ANY ($19::bigint[]) AND root IN (SELECT id FROM held)
), letters AS (
    INSERT INTO subagents.mail (root, worker, is_call, body)
    SELECT root, worker, false, body
    FROM unnest($20::uuid[], $21::uuid[], $22::bytea[]) WITH ORDINALITY AS l (root, worker, body, place)
    WHERE root IN (SELECT id FROM held) ORDER BY place
    RETURNING worker
)
SELECT ARRAY(SELECT id FROM held), (
    SELECT count(pg_notify('subagents', whom))
    FROM (SELECT worker::text FROM letters UNION SELECT '' FROM held WHERE wants_more) AS hints (whom)
);
END $$;
