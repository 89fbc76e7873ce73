export const savepoints = `
-- savepoint: belongs to an open run, until its next. draft: the last savepoint of a run that failed or was cancelled.
ALTER TABLE checkpoints DROP CONSTRAINT checkpoints_kind_check;
UPDATE checkpoints SET kind = 'savepoint' WHERE kind = 'pause';
ALTER TABLE checkpoints ADD expires_at timestamptz,
  ADD CHECK (kind IN ('base', 'setup', 'turn', 'upload', 'savepoint', 'draft')) NOT VALID;
CREATE INDEX checkpoints_drafts ON checkpoints (run_id) WHERE kind = 'draft';

ALTER TABLE runs ADD interrupt_requested boolean NOT NULL DEFAULT false,
  -- Attempts that ended because their replica was being stopped.
  ADD handovers integer NOT NULL DEFAULT 0,
  -- The part of the turn's time limit that its latest savepoint had used.
  ADD worked_ms float NOT NULL DEFAULT 0;

-- Calls that may have had an effect outside the computer, and whose results no savepoint holds yet.
CREATE TABLE outside_calls (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  key uuid NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  body json NOT NULL,
  PRIMARY KEY (run_id, key)
);

-- A trigger, so that a run leaves its draft whoever ends it.
DROP FUNCTION drop_pause_checkpoints CASCADE;
CREATE FUNCTION settle_savepoint() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.status = 'COMPLETED' THEN
    DELETE FROM checkpoints WHERE session_id = NEW.session_id AND run_id = NEW.id AND kind = 'savepoint';
    DELETE FROM outside_calls WHERE run_id = NEW.id;
  ELSE
    UPDATE checkpoints SET kind = 'draft', expires_at = now() + interval '7 days'
    WHERE session_id = NEW.session_id AND run_id = NEW.id AND kind = 'savepoint';
    DELETE FROM checkpoints WHERE id IN (
      SELECT id FROM checkpoints WHERE session_id = NEW.session_id AND kind = 'draft' ORDER BY seq DESC OFFSET 5);
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER settle_savepoint AFTER UPDATE OF finished_at ON runs FOR EACH ROW
  WHEN (NEW.saved IS NOT NULL) EXECUTE FUNCTION settle_savepoint();

-- A run's draft, as the run shows it.
CREATE FUNCTION draft_of(run uuid) RETURNS json LANGUAGE sql STABLE RETURN (
  SELECT json_build_object('checkpointId', c.id, 'savedAt', c.created_at, 'expiresAt', c.expires_at,
    'canContinue', c.parent_id IS NOT DISTINCT FROM s.checkpoint_id)
  FROM checkpoints c JOIN sessions s ON s.id = c.session_id WHERE c.run_id = run AND c.kind = 'draft');
`;
