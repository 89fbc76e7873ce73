// What users and tools wrote is `json`, not `text` or `jsonb`: those refuse NUL and unpaired surrogates.
export const runs = `
CREATE TABLE turnhold (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  version integer NOT NULL,
  namespace uuid NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO turnhold (version) VALUES (0);

CREATE TABLE sessions (
  id text PRIMARY KEY,
  component_type text NOT NULL,
  component_id text NOT NULL,
  user_id text,
  last_seq bigint NOT NULL DEFAULT 0,
  -- The conversation of an agent that runs on the host. In a sandbox it is part of the checkpoint.
  native_id json,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now()
);

-- A line of runs that execute one at a time. Claims scan this table alone, so a backlog costs them nothing.
CREATE TABLE lanes (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  session_id text NOT NULL UNIQUE REFERENCES sessions ON DELETE CASCADE,
  -- "<type>/<id>": what a worker must be able to resolve.
  component text NOT NULL,
  head_run_id uuid,
  -- When the head may be claimed. While it runs, this is the end of its lease, so a takeover is an ordinary claim.
  ready_at timestamptz,
  fence bigint NOT NULL DEFAULT 0,
  owner uuid,
  -- When a worker with no free slot last saw the head. Tells a run that must wait from one that nobody can run.
  wanted_at timestamptz,
  CHECK (head_run_id IS NOT NULL OR (ready_at IS NULL AND owner IS NULL))
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX lanes_ready ON lanes (ready_at) WHERE ready_at IS NOT NULL;

CREATE TABLE runs (
  id uuid PRIMARY KEY,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  lane_id uuid NOT NULL,
  seq bigint NOT NULL,
  status text NOT NULL DEFAULT 'PENDING'
    CHECK (status IN ('PENDING', 'RUNNING', 'PAUSED', 'COMPLETED', 'CANCELLED', 'ERROR')),
  request json NOT NULL,
  result json,
  attempt integer NOT NULL DEFAULT 0,
  -- Attempts that were lost to infrastructure and run again. They do not count against maxAttempts.
  lost_attempts integer NOT NULL DEFAULT 0,
  -- False only while the attempt is known to have had no way of reaching anything outside its computer.
  touched_outside boolean NOT NULL DEFAULT false,
  cancel_requested boolean NOT NULL DEFAULT false,
  event_count integer NOT NULL DEFAULT 0,
  created_at timestamptz NOT NULL DEFAULT now(),
  started_at timestamptz,
  finished_at timestamptz,
  UNIQUE (session_id, seq),
  CHECK ((status IN ('COMPLETED', 'CANCELLED', 'ERROR')) = (finished_at IS NOT NULL)),
  CHECK ((finished_at IS NULL) OR (result IS NOT NULL))
);
CREATE INDEX runs_waiting ON runs (lane_id, seq) WHERE status = 'PENDING';

CREATE TABLE events (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  index integer NOT NULL CHECK (index >= 0),
  body json NOT NULL,
  PRIMARY KEY (run_id, index)
);
`;
