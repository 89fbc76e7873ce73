import type { RunLimits } from "../../wire/run-limits.js";
import type { Runner } from "../runner.js";

/** @internal What a caller over HTTP can send to a component. */
export function limitsOf({ component, settings, options: { info, sandbox } }: Runner): RunLimits {
  return {
    max_message_bytes: settings.maxMessageBytes,
    max_attachments: settings.attachments.maxCount,
    max_attachment_bytes: settings.attachments.maxBytes,
    // A team's leader can hand on what it cannot read.
    attachment_kinds: component.type === "agent" && info.framework === "ai-sdk" ? "readable" : "any",
    max_workspace_bytes: sandbox?.limits.maxBytes,
    max_workspace_entries: sandbox?.limits.maxEntries,
    workspace_sources: sandbox?.allowRepository ? ["repository", "archive"] : sandbox ? ["archive"] : [],
  };
}
