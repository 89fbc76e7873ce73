export const upgrades = `
-- For migrations. Replicas at work take these in any order, so waiting for one while holding another would deadlock.
CREATE FUNCTION lock_tables(VARIADIC tables regclass[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    BEGIN
      EXECUTE format('LOCK %s', tables[1]);
      EXECUTE format('LOCK %s NOWAIT', array_to_string(tables, ', '));
      RETURN;
    EXCEPTION WHEN lock_not_available THEN PERFORM pg_sleep(0.01);
    END;
  END LOOP;
END $$;
SELECT lock_tables('runs', 'turnhold');

-- The oldest version whose code may still work on this schema. Null if none but its own may.
ALTER TABLE turnhold ADD oldest_version integer CHECK (oldest_version < version);

-- Code of an older version leaves this run to others. A later release sets it when it stores what they cannot read.
ALTER TABLE runs ADD needs_version integer;

CREATE FUNCTION admit_version(known_version int) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM turnhold WHERE known_version BETWEEN coalesce(oldest_version, version) AND version) THEN
    RAISE 'The schema is at version %, which this turnhold cannot work on. Upgrade turnhold.', (SELECT version FROM turnhold)
      USING ERRCODE = 'TH001';
  END IF;
END $$;

-- A trigger, so that it also binds release 0.1.0, which states no version. A claim passes over a run that it cannot mark.
CREATE FUNCTION admit_claim() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  known_version int := nullif(current_setting('turnhold.known_version', true), '');
BEGIN
  PERFORM admit_version(known_version);
  IF OLD.needs_version > known_version THEN RETURN NULL; END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER admit_claim BEFORE UPDATE OF claimed_at ON runs FOR EACH ROW EXECUTE FUNCTION admit_claim();

-- As before, but for its first line.
CREATE OR REPLACE FUNCTION admit_run(session text, person text, known_version int, most int, per_session int, per_user int)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM admit_version(known_version);
  IF per_session > 0 AND (SELECT sum(waiting) FROM lanes WHERE session_id = session) > per_session THEN
    RAISE 'maxQueuedPerSession' USING ERRCODE = 'TH002';
  END IF;
  IF most = 0 AND per_user = 0 THEN RETURN; END IF;
  PERFORM pg_advisory_xact_lock(hashtextextended(current_schema(), 2));
  IF per_user > 0 AND (SELECT sum(waiting) FROM lanes WHERE user_id = person AND head_run_id IS NOT NULL) > per_user THEN
    RAISE 'maxQueuedPerUser' USING ERRCODE = 'TH002';
  END IF;
  -- The backlog of a paused session takes nobody else's place.
  IF most > 0 AND (SELECT sum(waiting) FROM lanes WHERE ready_at IS NOT NULL) > most THEN
    RAISE 'maxQueueDepth' USING ERRCODE = 'TH002';
  END IF;
END $$;
`;
