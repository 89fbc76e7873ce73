// docs/checkpoint-format.md explains these tables and the order in which they are written.
export const checkpoints = `
-- A family is a session and its forks: all that may share objects.
CREATE TABLE checkpoints (
  id uuid PRIMARY KEY,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  -- No foreign key: a fork's first checkpoint outlives the run that made it.
  run_id uuid NOT NULL,
  -- base: the files that the session started from, kept as long as it is. pause: belongs to a paused run, and goes
  -- when that ends. The others become the recovery point.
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

ALTER TABLE sessions ADD checkpoint_id uuid,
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

CREATE FUNCTION drop_pause_checkpoints() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  DELETE FROM checkpoints WHERE session_id = NEW.session_id AND run_id = NEW.id AND kind = 'pause';
  RETURN NULL;
END $$;
CREATE TRIGGER drop_pause_checkpoints AFTER UPDATE OF finished_at ON runs FOR EACH ROW
  WHEN (NEW.saved IS NOT NULL) EXECUTE FUNCTION drop_pause_checkpoints();
`;
