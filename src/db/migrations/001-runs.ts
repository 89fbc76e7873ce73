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
  -- Null only for a session that was created empty. Its first run decides.
  component_id text,
  user_id text,
  -- The session of the team or workflow whose member or step has this one.
  parent_id text REFERENCES sessions ON DELETE CASCADE,
  name json,
  -- The name in lower case, less the characters that text refuses: for searching and sorting.
  plain_name text,
  -- The client's own state, metadata and summary.
  details json NOT NULL DEFAULT '{}',
  last_seq bigint NOT NULL DEFAULT 0,
  -- The conversation of an agent that runs on the host. In a sandbox it is part of the checkpoint.
  native_id json,
  -- Where its files come from. A submission may change that until the session has a checkpoint.
  workspace json,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  CHECK (component_id IS NOT NULL OR last_seq = 0)
);
CREATE INDEX sessions_by_age ON sessions (created_at);
CREATE INDEX sessions_of_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX sessions_of_user ON sessions (user_id, created_at) WHERE user_id IS NOT NULL;

-- A line of runs that execute one at a time. Claims scan this table alone, so a backlog costs them nothing.
CREATE TABLE lanes (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  -- True for the session's own lane. A run that need not wait for the others has a lane to itself, and null here.
  shared boolean CHECK (shared),
  -- The served_by of its head run.
  component text NOT NULL,
  user_id text,
  -- How many of its runs are PENDING.
  waiting integer NOT NULL CHECK (waiting >= 0),
  head_run_id uuid,
  -- When the head may be claimed; null while it is paused. While it runs, this is the end of its lease, so a takeover
  -- is an ordinary claim.
  ready_at timestamptz,
  fence bigint NOT NULL DEFAULT 0,
  owner uuid,
  -- Equal to the fence while the head's attempt only waits, and so does not count against its user's limit.
  lent_fence bigint,
  -- When a worker that could run the head last passed it over. Tells a run that must wait from one that nobody can run.
  wanted_at timestamptz,
  -- The replica that holds the session's warm computer, which gets a head start until that expires.
  preferred_owner uuid,
  preferred_until timestamptz,
  UNIQUE (session_id, shared),
  CHECK (head_run_id IS NOT NULL OR (ready_at IS NULL AND owner IS NULL AND waiting = 0))
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX lanes_ready ON lanes (ready_at) WHERE ready_at IS NOT NULL;
CREATE INDEX lanes_of_user ON lanes (user_id) WHERE user_id IS NOT NULL AND head_run_id IS NOT NULL;

-- A row is both the run and its ticket in the queue, so the two cannot disagree.
CREATE TABLE runs (
  id uuid PRIMARY KEY,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  lane_id uuid NOT NULL,
  seq bigint NOT NULL,
  -- What a worker must serve to claim it: "<type>/<id>", the key of a resolver, or "child", which nobody serves.
  served_by text,
  parent_run_id uuid,
  has_children boolean NOT NULL DEFAULT false,
  -- The children whose pauses its latest pause stands for.
  paused_children uuid[],
  status text NOT NULL DEFAULT 'PENDING'
    CHECK (status IN ('PENDING', 'RUNNING', 'PAUSED', 'COMPLETED', 'CANCELLED', 'ERROR')),
  request json NOT NULL,
  result json,
  -- What a paused attempt left for the next one, and the answers that the latest pause was given.
  saved json,
  answers json,
  -- A completed run that the session has since been rewound past.
  rewound boolean NOT NULL DEFAULT false,
  -- SHA-256 of the user and the idempotency key, and of what was sent with them.
  idempotency bytea,
  fingerprint bytea,
  attempt integer NOT NULL DEFAULT 0,
  -- Attempts that were followed by another: those lost to infrastructure, and those that count against maxAttempts.
  lost_attempts integer NOT NULL DEFAULT 0,
  failed_attempts integer NOT NULL DEFAULT 0,
  -- False only while the attempt is known to have had no way of reaching anything outside its computer.
  touched_outside boolean NOT NULL DEFAULT false,
  cancel_requested boolean NOT NULL DEFAULT false,
  event_count integer NOT NULL DEFAULT 0,
  keeps_events boolean NOT NULL,
  -- Past the retention: no longer a ticket, with no key, and with no events unless it keeps them.
  expired boolean NOT NULL DEFAULT false,
  created_at timestamptz NOT NULL DEFAULT now(),
  started_at timestamptz,
  claimed_at timestamptz,
  finished_at timestamptz,
  UNIQUE (session_id, seq),
  CHECK ((status IN ('COMPLETED', 'CANCELLED', 'ERROR')) = (finished_at IS NOT NULL)),
  CHECK ((finished_at IS NULL AND NOT expired) OR (finished_at IS NOT NULL AND result IS NOT NULL))
);
CREATE INDEX runs_waiting ON runs (lane_id, seq) WHERE status = 'PENDING';
CREATE INDEX runs_tickets ON runs (finished_at) WHERE NOT expired;
CREATE INDEX runs_of_parent ON runs (parent_run_id) WHERE parent_run_id IS NOT NULL;
CREATE INDEX runs_paused_parents ON runs (id) WHERE status = 'PAUSED' AND paused_children IS NOT NULL;
CREATE UNIQUE INDEX runs_idempotency ON runs (idempotency) WHERE idempotency IS NOT NULL;

CREATE TABLE events (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  index integer NOT NULL CHECK (index >= 0),
  -- Lets a page of events be bounded in bytes without reading them.
  size integer NOT NULL GENERATED ALWAYS AS (octet_length(body::text)) STORED,
  body json NOT NULL,
  -- Set on what a later attempt must not store again. It counts the events that have each mark.
  mark uuid,
  PRIMARY KEY (run_id, index)
);

-- What a run has finished, so that its later attempts do not do it again.
CREATE TABLE journal (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  key uuid NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  -- The result of a workflow's step, which is part of the run. The other entries go when its retention ends.
  is_step boolean NOT NULL,
  value json NOT NULL,
  PRIMARY KEY (run_id, key)
);

-- What a model agent's completed run added to its session's conversation. The body names its own format.
CREATE TABLE history (
  run_id uuid PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
  -- Lets the history be bounded in bytes without reading it.
  size integer NOT NULL GENERATED ALWAYS AS (octet_length(body::text)) STORED,
  body json NOT NULL
);

-- In the order of the list in the run's request.
CREATE TABLE attachments (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  position integer NOT NULL,
  bytes bytea NOT NULL,
  PRIMARY KEY (run_id, position)
);
ALTER TABLE attachments ALTER bytes SET STORAGE EXTERNAL;

-- Bytes on their way into a workspace. They are streamed in first, and the submission then gives them their run.
CREATE TABLE uploads (
  id uuid PRIMARY KEY,
  run_id uuid REFERENCES runs ON DELETE CASCADE,
  user_id text,
  size bigint NOT NULL DEFAULT 0,
  written_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX uploads_of_run ON uploads (run_id);

CREATE TABLE upload_pieces (
  upload_id uuid NOT NULL REFERENCES uploads ON DELETE CASCADE,
  position integer NOT NULL,
  bytes bytea NOT NULL,
  PRIMARY KEY (upload_id, position)
);
ALTER TABLE upload_pieces ALTER bytes SET STORAGE EXTERNAL;

-- Ends a submission, and undoes it if the schema has moved on or a limit (0 for none) is passed. It is a function so
-- that it counts afresh once it has the lock, which it takes last and holds only for the commit.
CREATE FUNCTION admit_run(session text, person text, known_version int, most int, per_session int, per_user int)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF (SELECT version FROM turnhold) IS DISTINCT FROM known_version THEN RAISE USING ERRCODE = 'TH001'; END IF;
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
