import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { ErrorCode } from "../../../src/client/index.js";
import { repositoryWords } from "./source-words.js";

const RETRY = "Try again.";
const LATER = "Try again in a while.";
const TELL = "Tell whoever runs this server.";
const RETRY_OR_TELL = "Try again. If it goes on, tell whoever runs this server.";
const SMALLER = "Ask for less at once.";

/** In place of a remedy that would begin again, and so leave the turn's unfinished work behind. */
const WHILE_SAVED: Record<string, string> = {
  [RETRY]: "",
  [LATER]: "Continue in a while.",
  [RETRY_OR_TELL]: "If it goes on, tell whoever runs this server.",
  [SMALLER]: "",
};

type Words = [cause: string, remedy: string];

const NOT_SET_UP: Words = ["The agent is not set up correctly.", TELL];
const NO_COMPUTER: Words = ["No computer could be started for the agent.", RETRY_OR_TELL];
const NOT_SAVED: Words = ["The server could not save the work.", RETRY_OR_TELL];

/** Where the server's own words are for an operator. Other failures are told as the server tells them. */
const WORDS: Partial<Record<ErrorCode, Words>> = {
  internal_error: ["Something went wrong on the server.", RETRY_OR_TELL],
  lease_lost: ["The server was interrupted.", RETRY],
  database_unavailable: ["The server lost its database.", LATER],
  run_unclaimed: ["No server took up the work in time.", RETRY_OR_TELL],
  turn_timeout: ["The work took longer than this server allows.", SMALLER],
  approval_lost: ["The agent was interrupted while it waited for an approval, so the call was not made.", RETRY],
  approval_expired: ["Nobody answered the approval in time, so the call was not made.", RETRY],
  computer_lost: ["The agent's computer stopped unexpectedly.", RETRY],
  guest_misbehaved: ["The agent's computer stopped working properly.", RETRY_OR_TELL],
  out_of_memory: ["The agent's computer ran out of memory.", SMALLER],
  workspace_full: ["The agent's computer ran out of disk space.", "Have it write less, or delete files."],
  checkpoint_too_large: ["The files came to more than this server keeps.", "Use fewer or smaller files."],
  checkpoint_corrupt: ["The session's saved files are damaged.", TELL],
  native_state_missing: ["The agent's record of this conversation is lost.", "Rewind, or start a new session."],
  setup_failed: ["The workspace could not be set up.", "Check the set-up command, and what it printed."],
  harness_failed: ["The agent stopped with an error.", RETRY_OR_TELL],
  output_invalid: ["The answer did not have the form that was asked for.", RETRY],
  model_rate_limited: ["The model is getting too many requests.", LATER],
  model_quota_exhausted: ["The model's account is out of credit.", TELL],
  model_unauthorized: ["The model's provider refused this server's key.", TELL],
  model_unavailable: ["The model's provider had a fault.", LATER],
  model_unreachable: ["The model could not be reached.", LATER],
  persistence_failed: NOT_SAVED,
  checkpoint_store_failed: NOT_SAVED,
  sandbox_unavailable: NO_COMPUTER,
  image_missing: NO_COMPUTER,
  image_build_failed: NO_COMPUTER,
  computer_busy: NO_COMPUTER,
  invalid_settings: NOT_SET_UP,
  dependency_missing: NOT_SET_UP,
  credentials_missing: NOT_SET_UP,
  guest_incompatible: NOT_SET_UP,
  policy_unsupported: NOT_SET_UP,
  service_not_found: ["The session has no such service.", ""],
  service_unavailable: ["The service did not start.", "Check its command, its port and its log."],
  relay_refused: ["The agent asked the model for something that this server does not allow.", TELL],
};

interface Failed {
  code: ErrorCode | undefined;
  /** The server's words. */
  message: string;
}

function wordsFor({ code, message }: Failed): Words | undefined {
  if (code === "source_unavailable") return repositoryWords(message);
  if (code === "merge_conflict" && message.includes("keepConflicts"))
    return [
      "The changes conflict, so nothing was brought in.",
      "Sync again with “Keep conflicts”, and ask the agent to resolve them.",
    ];
  if (code === "file_conflict" && message.includes("is no longer at version"))
    return ["The file had changed in the meantime, so nothing was written.", ""];
  if (code === "limit_reached" && message.startsWith("The turn reached its "))
    return ["The work came to more than this server allows in one turn.", SMALLER];
  // The message of a step whose agent failed repeats the agent's, with its code.
  const [, step] =
    (code === "step_failed" && /^Step "(.*?)" failed: the run of \w+ ".*?" failed with /s.exec(message)) || [];
  return step ? [`The step “${step}” failed.`, ""] : code && WORDS[code];
}

/** What went wrong, with no advice: for a failure that the run went on from by itself. */
export const causeOf = (failed: Failed): string => wordsFor(failed)?.[0] ?? failed.message;

/** "none" is for what needs no remedy any more, and for a member or a step, whose turn may have gone on. */
export type Advice = "repeat" | "continue" | "none";

function withAdvice([cause, remedy]: Words, advice: Advice): string {
  const remedies = { repeat: remedy, continue: WHILE_SAVED[remedy] ?? remedy, none: "" };
  return `${cause} ${remedies[advice]}`.trim();
}

export function Failure({ advice, ...failed }: Failed & { advice: Advice }): ReactNode {
  const words = wordsFor(failed);
  return (
    <div className="failure">
      <CircleAlert aria-hidden />
      <div>
        <p>{words ? withAdvice(words, advice) : failed.message}</p>
        <details>
          <summary>Details</summary>
          <p>
            {words && failed.message} <code>{failed.code}</code>
          </p>
        </details>
      </div>
    </div>
  );
}
