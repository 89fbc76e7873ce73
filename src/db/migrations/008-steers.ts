export const steers = `
SELECT lock_tables('runs');

-- The number of the run's latest steer, and the attempt that has seen to all of them and takes no more.
ALTER TABLE runs ADD steer_count integer NOT NULL DEFAULT 0, ADD steers_closed_in integer;

-- Messages sent to an open run. Their files are among its attachments, from position 1000 * number on.
CREATE TABLE steers (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  number integer NOT NULL,
  -- A copy for a retry or a fork has the same id, and no fingerprint.
  id uuid NOT NULL,
  fingerprint bytea,
  size integer NOT NULL GENERATED ALWAYS AS (octet_length(body::text)) STORED,
  body json NOT NULL,
  PRIMARY KEY (run_id, number)
);
CREATE UNIQUE INDEX steers_sent ON steers (id) WHERE fingerprint IS NOT NULL;
`;
