// No table is rewritten, and no run's request or result is read: the locks last as long as the indexes take to build.
export const reads = String.raw`
-- Replicas of the last release may be at work, and take these in any order. Waiting for one while holding another
-- would deadlock with them.
DO $$ BEGIN
  LOOP
    BEGIN
      LOCK sessions;
      LOCK lanes, runs NOWAIT;
      EXIT;
    EXCEPTION WHEN lock_not_available THEN PERFORM pg_sleep(0.01);
    END;
  END LOOP;
END $$;

-- The operators of json refuse a value that holds a NUL or an unpaired surrogate anywhere. Masking puts a slash after
-- the backslash of each such escape, and of each escaped slash, so that it can be undone.
CREATE FUNCTION json_masked(doc json) RETURNS json LANGUAGE sql IMMUTABLE
  RETURN replace(replace(doc::text, E'\\/', E'\\//'), E'\\u', E'\\/u')::json;
CREATE FUNCTION json_unmasked(doc json) RETURNS json LANGUAGE sql IMMUTABLE
  RETURN replace(replace(doc::text, E'\\/u', E'\\u'), E'\\//', E'\\/')::json;
CREATE FUNCTION json_field(doc json, name text) RETURNS json LANGUAGE sql IMMUTABLE
  RETURN json_unmasked(json_masked(doc) -> name);
-- An object with some of its fields replaced. A null removes the field. The names of its own fields must be plain.
CREATE FUNCTION json_with(doc json, changes json) RETURNS json LANGUAGE sql STABLE RETURN (
  SELECT json_unmasked(coalesce(json_object_agg(key, coalesce(given.value, kept.value)), '{}'))
  FROM json_each(json_masked(doc)) kept FULL JOIN json_each(json_masked(changes)) given USING (key)
  WHERE json_typeof(given.value) IS DISTINCT FROM 'null');

-- What a session's conversation shows of a large finished run. The first read that needs it stores it.
ALTER TABLE runs ADD brief json;

-- A run's larger tool calls, stored as each ends, so that a turn does not hold them. Its result names them by key.
CREATE TABLE tool_calls (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  key uuid NOT NULL,
  size integer NOT NULL GENERATED ALWAYS AS (octet_length(body::text)) STORED,
  body json NOT NULL,
  PRIMARY KEY (run_id, key)
);

-- How its last run ended: its status while it has no open run. The default spares most rows from being written.
ALTER TABLE sessions ADD outcome text DEFAULT 'COMPLETED';
ALTER TABLE sessions ALTER outcome DROP DEFAULT;
UPDATE sessions SET outcome = NULL WHERE last_seq = 0;
UPDATE sessions s SET outcome = CASE WHEN r.finished_at IS NOT NULL THEN r.status END
  FROM runs r WHERE r.session_id = s.id AND r.seq = s.last_seq AND r.status <> 'COMPLETED';

-- Whatever finishes a run has locked its session first. A fork inserts its runs finished, before it has a last_seq.
CREATE FUNCTION note_outcome() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE sessions SET outcome = NEW.status
  WHERE id = NEW.session_id AND last_seq <= NEW.seq AND outcome IS DISTINCT FROM NEW.status;
  RETURN NULL;
END $$;
CREATE TRIGGER note_outcome AFTER INSERT OR UPDATE OF finished_at ON runs FOR EACH ROW
  WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION note_outcome();

CREATE INDEX sessions_by_use ON sessions (updated_at) WHERE parent_id IS NULL;
-- A whole name can be too long for an index.
CREATE INDEX sessions_by_name ON sessions (left(plain_name, 64)) WHERE parent_id IS NULL;
CREATE INDEX sessions_by_outcome ON sessions (outcome, created_at) WHERE parent_id IS NULL AND outcome <> 'COMPLETED';
CREATE INDEX sessions_of_component ON sessions (component_type, component_id, created_at) WHERE parent_id IS NULL;

-- The sessions that have no parent, as sums. Writers only add rows, so that none waits for another. Upkeep merges them.
CREATE TABLE session_counts (
  component_type text NOT NULL,
  component_id text,
  outcome text,
  sessions bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
INSERT INTO session_counts
  SELECT component_type, component_id, outcome, count(*) FROM sessions WHERE parent_id IS NULL GROUP BY 1, 2, 3;

CREATE FUNCTION count_session() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO session_counts SELECT OLD.component_type, OLD.component_id, OLD.outcome, -1 WHERE TG_OP <> 'INSERT'
    UNION ALL SELECT NEW.component_type, NEW.component_id, NEW.outcome, 1 WHERE TG_OP <> 'DELETE';
  RETURN NULL;
END $$;
CREATE TRIGGER count_new AFTER INSERT ON sessions FOR EACH ROW
  WHEN (NEW.parent_id IS NULL) EXECUTE FUNCTION count_session();
CREATE TRIGGER count_deleted AFTER DELETE ON sessions FOR EACH ROW
  WHEN (OLD.parent_id IS NULL) EXECUTE FUNCTION count_session();
CREATE TRIGGER count_changed AFTER UPDATE OF component_id, outcome ON sessions FOR EACH ROW
  WHEN (NEW.parent_id IS NULL AND (OLD.component_id, OLD.outcome) IS DISTINCT FROM (NEW.component_id, NEW.outcome))
  EXECUTE FUNCTION count_session();

ANALYZE sessions;

-- Why its head is not claimed: the outage of an engine or a store, as a code and a message.
ALTER TABLE lanes ADD waiting_for json;

-- The engines and stores that have worked at some time. Silence from one of these is an outage, and from any other a
-- wrong setting.
CREATE TABLE known_dependencies (key text PRIMARY KEY);

-- All that the collector of packs knows of the queue: what these attempts have written is not yet garbage.
CREATE VIEW live_attempts AS SELECT id AS run_id, attempt FROM runs WHERE status = 'RUNNING';

-- The servers that are running, for the CLI to find. A row counts only while its replica is not absent.
CREATE TABLE servers (id uuid PRIMARY KEY, replica_id uuid NOT NULL, details json NOT NULL);

-- What a factory builds the session's component from. Null until the session's next run, for one of release 0.1.0.
ALTER TABLE sessions ADD factory_input json;
-- That release stored {} for a run that gave none, so there it is the newest that was not empty.
CREATE FUNCTION factory_input_of(session text) RETURNS json LANGUAGE sql STABLE RETURN coalesce(
  (SELECT factory_input FROM sessions WHERE id = session),
  (SELECT input FROM runs, json_field(json_field(request, 'scope'), 'input') input
   WHERE session_id = session AND served_by LIKE 'factory:%' AND input::text <> '{}' ORDER BY seq DESC LIMIT 1));
`;
