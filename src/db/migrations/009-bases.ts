export const bases = `
SELECT lock_tables('checkpoints', 'commits');

-- environment: what a new session's computer is restored from, until its own set-up has committed.
ALTER TABLE checkpoints DROP CONSTRAINT checkpoints_kind_check,
  ADD CHECK (kind IN ('base', 'setup', 'turn', 'upload', 'push', 'sync', 'savepoint', 'draft', 'environment')) NOT VALID;
ALTER TABLE commits DROP CONSTRAINT commits_kind_check,
  ADD CHECK (kind IN ('setup', 'turn', 'upload', 'push', 'sync', 'rewind')) NOT VALID;

-- Null stands for the session's first base, also on that base itself. A later base has its own id here.
ALTER TABLE checkpoints ADD base_id uuid;

-- A trigger, so that a later base goes with the last checkpoint that has it, whoever deletes that.
CREATE FUNCTION drop_unused_base() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  DELETE FROM checkpoints WHERE id = OLD.base_id AND NOT EXISTS (
    SELECT FROM checkpoints WHERE session_id = OLD.session_id AND base_id = OLD.base_id AND kind <> 'base');
  RETURN NULL;
END $$;
CREATE TRIGGER drop_unused_base AFTER DELETE ON checkpoints FOR EACH ROW
  WHEN (OLD.base_id <> OLD.id) EXECUTE FUNCTION drop_unused_base();
`;
