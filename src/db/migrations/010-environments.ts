export const environments = `
SELECT lock_tables('sessions', 'checkpoints');

-- An environment is the base and setup checkpoints of a session that has one run, which has the same id as this row.
-- It is ready once that has completed. The session is its own parent, which keeps it out of every list and count.
CREATE TABLE environments (
  id uuid PRIMARY KEY,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  session_id text NOT NULL UNIQUE REFERENCES sessions ON DELETE CASCADE,
  -- A digest of all that sessions must have in common to start from it.
  key bytea NOT NULL,
  scope text,
  max_age_seconds float NOT NULL,
  used_at timestamptz
);
CREATE INDEX environments_by_key ON environments (key, seq);

-- A session that started from an environment holds segments of that one's family, and may be the last to. Its later
-- checkpoints hold no others than these do.
CREATE FUNCTION review_shared_packs() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO pack_reviews (family, store)
  SELECT DISTINCT packs.family, store FROM checkpoint_segments JOIN segments ON segments.id = segment_id
    JOIN packs ON packs.id = pack_id WHERE checkpoint_id = OLD.id AND packs.family <> OLD.family;
  RETURN OLD;
END $$;
CREATE TRIGGER review_shared_packs BEFORE DELETE ON checkpoints FOR EACH ROW
  WHEN (OLD.kind IN ('base', 'setup', 'environment')) EXECUTE FUNCTION review_shared_packs();
`;
