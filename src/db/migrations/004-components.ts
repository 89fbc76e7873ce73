export const components = `
-- Rows are only ever marked as deleted: runs that were accepted still need them, and sessions keep the id.
CREATE TABLE components (
  id text PRIMARY KEY,
  type text NOT NULL CHECK (type IN ('agent', 'team', 'workflow')),
  -- Null for one that all users share.
  user_id text,
  -- Its name and description.
  details json NOT NULL,
  metadata json,
  current_version integer,
  -- The highest number that a version has had, so that a deleted draft's is never given again.
  last_version integer NOT NULL DEFAULT 0,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  deleted_at timestamptz
);
CREATE INDEX components_of_user ON components (user_id, created_at);

-- Written with its component's row locked. A published version is never changed or deleted.
CREATE TABLE component_versions (
  component_id text NOT NULL REFERENCES components,
  version integer NOT NULL CHECK (version > 0),
  stage text NOT NULL CHECK (stage IN ('draft', 'published')),
  config json NOT NULL,
  -- What discovery shows of the config. Postgres cannot pick that out of JSON that holds a NUL.
  outline json NOT NULL,
  -- Its label and notes.
  details json NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (component_id, version)
);
ALTER TABLE components ADD FOREIGN KEY (id, current_version) REFERENCES component_versions;
`;
