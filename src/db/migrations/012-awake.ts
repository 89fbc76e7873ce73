export const awake = `
SELECT lock_tables('lanes', 'computers');

-- A computer of the session has been awake between runs, so a run that begins has to look for edits.
ALTER TABLE lanes ADD has_edits boolean NOT NULL DEFAULT false;

-- A warm computer whose services or terminals are running. It may hold what no checkpoint does.
ALTER TABLE computers ADD awake boolean NOT NULL DEFAULT false;
`;
