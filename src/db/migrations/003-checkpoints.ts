// docs/checkpoint-format.md explains these tables and the order in which they are written.
export const checkpoints = `
-- A family is a session and its forks: all that may share objects.
CREATE TABLE checkpoints (
  id uuid PRIMARY KEY,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  -- No foreign key: a fork's base outlives the run that made it.
  run_id uuid NOT NULL,
  -- base: the files that the session started from, and setup: those after its set-up command. Both are kept as long
  -- as it is. pause: belongs to a paused run, and goes when that ends.
  kind text NOT NULL CHECK (kind IN ('base', 'setup', 'turn', 'upload', 'pause')),
  -- The recovery point that it followed. No foreign key: retention takes that first.
  parent_id uuid,
  family uuid NOT NULL,
  format integer NOT NULL,
  root bytea NOT NULL CHECK (length(root) = 32),
  -- Null until a harness has had a turn.
  conversation json,
  bytes bigint NOT NULL,
  entries bigint NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  UNIQUE (session_id, id)
);
CREATE INDEX checkpoints_of_family ON checkpoints (family);

-- announces: its last commit was made by an agent with an onCommitted hook, so a rewind from anywhere tells that too.
ALTER TABLE sessions ADD checkpoint_id uuid, ADD forked_from json, ADD announces boolean NOT NULL DEFAULT false,
  ADD FOREIGN KEY (id, checkpoint_id) REFERENCES checkpoints (session_id, id);

-- A row is written before its bytes and deleted after them.
CREATE TABLE packs (
  id uuid PRIMARY KEY,
  family uuid NOT NULL,
  store text NOT NULL,
  size integer NOT NULL,
  object_bytes bigint NOT NULL,
  state text NOT NULL CHECK (state IN ('repacking', 'live', 'dead')),
  -- False while the bytes may still be on their way. A dead row stays until then, to delete them if they land.
  written boolean NOT NULL DEFAULT false,
  -- The attempt that wrote it, which holds it while it runs; or the replica that is repacking into it.
  run_id uuid,
  attempt integer,
  collector uuid,
  -- When a repack is given up, or when a dead pack's bytes are next deleted.
  due_at timestamptz,
  created_at timestamptz NOT NULL DEFAULT now(),
  CHECK ((state = 'live') = (due_at IS NULL))
);
CREATE INDEX packs_of_family ON packs (family);
CREATE INDEX packs_due ON packs (due_at) WHERE due_at IS NOT NULL;

-- Objects that were first written together. Repacking moves and thins a segment but keeps its id and its objects'
-- numbers, so nothing that refers to it changes.
CREATE TABLE segments (
  id uuid PRIMARY KEY,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  pack_id uuid NOT NULL REFERENCES packs,
  start integer NOT NULL,
  index bytea NOT NULL
);
ALTER TABLE segments ALTER index SET STORAGE EXTERNAL;
CREATE INDEX segments_of_pack ON segments (pack_id);

CREATE TABLE checkpoint_segments (
  checkpoint_id uuid NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
  position integer NOT NULL,
  segment_id uuid NOT NULL REFERENCES segments,
  -- One bit for each of the segment's objects.
  used bytea NOT NULL,
  used_bytes bigint NOT NULL,
  PRIMARY KEY (checkpoint_id, position)
);
CREATE INDEX checkpoint_segments_by_segment ON checkpoint_segments (segment_id);

-- Every move of a recovery point. It outlives the checkpoints, since it says which runs led to which.
CREATE TABLE commits (
  -- The new checkpoint's id, or a rewind's run's.
  id uuid PRIMARY KEY,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  run_id uuid NOT NULL,
  kind text NOT NULL CHECK (kind IN ('setup', 'turn', 'upload', 'rewind')),
  -- Null stands for the base, or for no files if there is none.
  from_id uuid,
  to_id uuid,
  CHECK (kind = 'rewind' OR to_id = id)
);
CREATE INDEX commits_of_session ON commits (session_id, run_id);

-- The onCommitted calls that have not yet succeeded. Retention spares the checkpoints of their commits.
CREATE TABLE commit_calls (
  commit_id uuid PRIMARY KEY REFERENCES commits ON DELETE CASCADE,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  session_id text NOT NULL,
  attempts integer NOT NULL DEFAULT 0,
  -- While it has an owner, this is the end of that replica's lease.
  due_at timestamptz NOT NULL DEFAULT now(),
  owner uuid
);
CREATE INDEX commit_calls_of_session ON commit_calls (session_id, seq);

CREATE TABLE outputs (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  position integer NOT NULL,
  path text NOT NULL,
  media_type text NOT NULL,
  size bigint NOT NULL,
  -- A tree with the file as its one entry.
  entry bytea NOT NULL,
  PRIMARY KEY (run_id, position)
);

-- A run's outputs hold their own chunks, and so outlive its checkpoint.
CREATE TABLE output_segments (
  run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
  family uuid NOT NULL,
  position integer NOT NULL,
  segment_id uuid NOT NULL REFERENCES segments,
  used bytea NOT NULL,
  used_bytes bigint NOT NULL,
  PRIMARY KEY (run_id, position)
);
CREATE INDEX output_segments_by_segment ON output_segments (segment_id);

CREATE VIEW holds AS
  SELECT segment_id, used, used_bytes FROM checkpoint_segments
  UNION ALL SELECT segment_id, used, used_bytes FROM output_segments;

-- Signs the URLs of outputs, so that every replica honours them. Two UUIDs give 244 random bits with no extension.
CREATE TABLE signing_key (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  key bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);
INSERT INTO signing_key DEFAULT VALUES;

-- The Postgres store. Uncompressed, so that a range is read without the rest.
CREATE TABLE pack_bytes (
  key text PRIMARY KEY,
  bytes bytea NOT NULL
);
ALTER TABLE pack_bytes ALTER bytes SET STORAGE EXTERNAL;

-- Where there may be something to collect. Writers only add rows, so they never wait for a collector.
CREATE TABLE pack_reviews (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  family uuid NOT NULL,
  store text NOT NULL,
  -- Not before this attempt has ended.
  run_id uuid,
  attempt integer,
  collector uuid,
  claimed_until timestamptz
);
CREATE INDEX pack_reviews_of_family ON pack_reviews (family);

-- A trigger, so that deleting a session frees its packs whoever deletes it.
CREATE FUNCTION review_packs() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO pack_reviews (family, store) SELECT DISTINCT family, store FROM packs WHERE family = OLD.family;
  RETURN NULL;
END $$;
CREATE TRIGGER review_packs AFTER DELETE ON checkpoints FOR EACH ROW EXECUTE FUNCTION review_packs();
CREATE TRIGGER review_packs AFTER DELETE ON output_segments FOR EACH ROW EXECUTE FUNCTION review_packs();

CREATE FUNCTION drop_pause_checkpoints() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  DELETE FROM checkpoints WHERE session_id = NEW.session_id AND run_id = NEW.id AND kind = 'pause';
  RETURN NULL;
END $$;
CREATE TRIGGER drop_pause_checkpoints AFTER UPDATE OF finished_at ON runs FOR EACH ROW
  WHEN (NEW.saved IS NOT NULL) EXECUTE FUNCTION drop_pause_checkpoints();
`;
