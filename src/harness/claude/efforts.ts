export const CLAUDE_EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;
