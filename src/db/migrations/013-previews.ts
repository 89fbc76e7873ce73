export const previews = `
SELECT lock_tables('sessions');

CREATE TABLE previews (
  id uuid PRIMARY KEY,
  -- Of the token in its host name, so that reading this table opens no preview.
  digest text NOT NULL UNIQUE,
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  service text NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX previews_by_session ON previews (session_id);
CREATE INDEX previews_by_expiry ON previews (expires_at);

-- Replicas remember the previews that are in use. As a trigger, this also tells them of a session's deletion.
CREATE FUNCTION announce_preview() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_notify(TG_TABLE_SCHEMA, 'preview ' || OLD.digest);
  RETURN NULL;
END $$;
CREATE TRIGGER announce_preview AFTER UPDATE OR DELETE ON previews FOR EACH ROW EXECUTE FUNCTION announce_preview();
`;
