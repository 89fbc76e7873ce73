export const bases = `
SELECT lock_tables('checkpoints', 'commits');

-- environment: what a new session's computer is restored from, until its own set-up has committed.
ALTER TABLE checkpoints DROP CONSTRAINT checkpoints_kind_check,
  ADD CHECK (kind IN ('base', 'setup', 'turn', 'upload', 'push', 'sync', 'savepoint', 'draft', 'environment')) NOT VALID;
ALTER TABLE commits DROP CONSTRAINT commits_kind_check,
  ADD CHECK (kind IN ('setup', 'turn', 'upload', 'push', 'sync', 'rewind')) NOT VALID;
`;
