export const computers = `
ALTER TABLE sessions ADD generation integer NOT NULL DEFAULT 0;

-- A row is written before its computer is created and deleted after it is destroyed. It has no foreign key, since
-- it must outlive a deleted session until then.
CREATE TABLE computers (
  id text PRIMARY KEY,
  session_id text NOT NULL,
  generation integer NOT NULL,
  engine text NOT NULL,
  owner uuid NOT NULL,
  state text NOT NULL CHECK (state IN ('active', 'warm', 'retired')),
  -- An active computer lasts as long as the lease that this lane gave under this fence.
  lane_id uuid NOT NULL,
  fence bigint NOT NULL,
  expires_at timestamptz,
  memory_bytes bigint NOT NULL DEFAULT 0,
  created_at timestamptz NOT NULL DEFAULT now(),
  CHECK ((state = 'warm') = (expires_at IS NOT NULL))
);
CREATE INDEX computers_of_session ON computers (session_id);

-- A replica's standing connection holds this advisory lock, so getting it shows that the replica has gone.
CREATE FUNCTION replica_is_absent(replica uuid) RETURNS boolean LANGUAGE sql
  RETURN pg_try_advisory_xact_lock_shared(hashtextextended(replica::text, 0));
`;
