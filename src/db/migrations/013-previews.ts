export const previews = `
SELECT lock_tables('sessions');
`;
