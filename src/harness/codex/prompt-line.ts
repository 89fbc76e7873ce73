/** Marks a line of a transcript that holds a prompt. Quotes inside JSON strings are escaped, so no text can match. */
export const PROMPT_LINE = /"type":"(UserMessage|user_message|compacted)"/;
