export const awake = `
SELECT lock_tables('lanes', 'computers');

-- A computer of the session has been awake between runs, so a run that begins has to look for edits.
ALTER TABLE lanes ADD has_edits boolean NOT NULL DEFAULT false;

-- A warm computer whose services or terminals are running. It may hold what no checkpoint does.
ALTER TABLE computers ADD awake boolean NOT NULL DEFAULT false;

-- A live pause goes on storing what services and terminals write.
CREATE OR REPLACE VIEW live_attempts AS SELECT r.id AS run_id, r.attempt FROM runs r
  WHERE r.status = 'RUNNING' OR r.status = 'PAUSED' AND EXISTS (SELECT FROM lanes WHERE id = r.lane_id AND owner IS NOT NULL);

-- What a computer has to hold to stand for its session: the open run's savepoint, or else the recovery point.
CREATE FUNCTION current_point(session text) RETURNS uuid LANGUAGE sql STABLE RETURN coalesce(
  (SELECT id FROM checkpoints WHERE session_id = session AND kind = 'savepoint' ORDER BY seq DESC LIMIT 1),
  (SELECT checkpoint_id FROM sessions WHERE id = session));
`;
