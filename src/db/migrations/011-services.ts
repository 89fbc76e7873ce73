export const services = `
SELECT lock_tables('checkpoints', 'commits');

-- The host writes a session's declarations here, and not in its files, where the agent could write them unapproved.
ALTER TABLE checkpoints ADD services json, DROP CONSTRAINT checkpoints_kind_check,
  ADD CHECK (kind IN ('base', 'setup', 'turn', 'upload', 'push', 'sync', 'edit', 'exec', 'savepoint', 'draft', 'environment')) NOT VALID;
ALTER TABLE commits DROP CONSTRAINT commits_kind_check,
  ADD CHECK (kind IN ('setup', 'turn', 'upload', 'push', 'sync', 'edit', 'exec', 'rewind')) NOT VALID;
`;
