interface SeenPart {
  type: string;
  state?: string | undefined;
  providerExecuted?: boolean | undefined;
}

const isQuestion = ({ type, providerExecuted }: SeenPart): boolean =>
  type === "dynamic-tool" && providerExecuted === false;

/**
 * For `useChat`'s `sendAutomaticallyWhen`: true once all that the run waits on has its answer. The SDK's own two
 * functions each know of only approvals or only questions.
 *
 * @example
 * const chat = useChat({ id, transport, sendAutomaticallyWhen: isAnswered });
 */
export function isAnswered({ messages }: { messages: readonly { parts: readonly SeenPart[] }[] }): boolean {
  const asked = (messages.at(-1)?.parts ?? []).filter(
    (part) => isQuestion(part) || part.state?.startsWith("approval-"),
  );
  return asked.length > 0 && asked.every(({ state }) => state !== "approval-requested" && state !== "input-available");
}
