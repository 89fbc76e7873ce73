/** The most that Codex takes. Claude Code lowers it to 15. */
export const MAX_MODEL_RETRIES = 100;
