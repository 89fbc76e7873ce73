export const draftEdits = `
SELECT lock_tables('checkpoints');

-- Nothing but edits and commands led from the draft's parent to this checkpoint.
CREATE TABLE draft_edits (
  draft_id uuid NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
  checkpoint_id uuid NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
  -- The first few paths that the two have changed in different ways. With none, they can be merged.
  conflicts text[] NOT NULL,
  PRIMARY KEY (draft_id, checkpoint_id)
);
CREATE INDEX draft_edits_by_checkpoint ON draft_edits (checkpoint_id);

CREATE OR REPLACE FUNCTION draft_of(run uuid) RETURNS json LANGUAGE sql STABLE RETURN (
  SELECT json_strip_nulls(json_build_object('checkpointId', c.id, 'savedAt', c.created_at, 'expiresAt', c.expires_at,
    'canContinue', c.parent_id IS NOT DISTINCT FROM s.checkpoint_id OR (e.conflicts = '{}') IS TRUE,
    'conflicts', nullif(e.conflicts, '{}')))
  FROM checkpoints c JOIN sessions s ON s.id = c.session_id
    LEFT JOIN draft_edits e ON e.draft_id = c.id AND e.checkpoint_id = s.checkpoint_id
  WHERE c.run_id = run AND c.kind = 'draft');

-- As before, but an edit neither sets how its session last ended nor keeps the run before it from doing so.
CREATE OR REPLACE FUNCTION note_outcome() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.served_by = 'edit' THEN RETURN NULL; END IF;
  UPDATE sessions SET outcome = NEW.status
  WHERE id = NEW.session_id AND outcome IS DISTINCT FROM NEW.status AND (last_seq <= NEW.seq OR NOT EXISTS (
    SELECT FROM runs WHERE session_id = NEW.session_id AND seq > NEW.seq AND served_by IS DISTINCT FROM 'edit'));
  RETURN NULL;
END $$;
`;
