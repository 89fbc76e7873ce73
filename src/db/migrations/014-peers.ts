export const peers = `
-- Where a process takes connections from other replicas, and the key that they need, which ends with the process.
CREATE TABLE peers (
  replica_id uuid PRIMARY KEY,
  key bytea NOT NULL,
  host text NOT NULL,
  port integer NOT NULL,
  -- Why it could not open the port.
  failure text
);
`;
