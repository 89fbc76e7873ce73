import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { nameOf, runsOf, useComponent } from "../api/catalog.js";
import { useSettled } from "../ui/hooks.js";
import { type Limits, parseInput } from "./draft-checks.js";
import type { Address } from "./sending.js";

/** What a message may bring. Only the server can tell that of a factory, by building it from `input`. */
export function useLimits({ owner, userId, sessionId }: Address, input: string): Limits | undefined {
  const listed = useComponent(owner)?.limits;
  const factory_input = parseInput(useSettled(input, 400));
  const built = useQuery({
    queryKey: ["limits", nameOf(owner), sessionId, factory_input],
    queryFn: ({ signal }) =>
      runsOf(owner).limits({ session_id: sessionId, user_id: userId, factory_input }, { signal }),
    enabled: !listed && factory_input !== undefined,
    placeholderData: (last, query) => (query?.queryKey[1] === nameOf(owner) ? keepPreviousData(last) : undefined),
    staleTime: 60_000,
  });
  return listed ?? built.data;
}
