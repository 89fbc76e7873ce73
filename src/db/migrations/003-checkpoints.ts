export const checkpoints = `
ALTER TABLE sessions ADD checkpoint_id uuid;
`;
