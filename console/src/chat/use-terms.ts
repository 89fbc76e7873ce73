import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type Component, nameOf, runsOf, useComponent } from "../api/catalog.js";
import { useSettled } from "../ui/hooks.js";
import { parseInput } from "./draft-checks.js";
import type { Address } from "./sending.js";

type Terms = Pick<Component, "limits" | "choices" | "steerable">;

/** What a message may bring and choose, and whether it can steer. Only the server can tell that of a factory, by building it from `input`. */
export function useTerms({ owner, userId, sessionId }: Address, input: string): Terms {
  const listed = useComponent(owner);
  const factory_input = parseInput(useSettled(input, 400));
  const built = useQuery({
    queryKey: ["limits", nameOf(owner), sessionId, factory_input],
    queryFn: ({ signal }) =>
      runsOf(owner).limits({ session_id: sessionId, user_id: userId, factory_input }, { signal }),
    enabled: !listed?.limits && factory_input !== undefined,
    placeholderData: (last, query) => (query?.queryKey[1] === nameOf(owner) ? keepPreviousData(last) : undefined),
    staleTime: 60_000,
  });
  if (listed?.limits) return listed;
  const { choices = listed?.choices, steerable = listed?.steerable ?? false } = built.data ?? {};
  return { limits: built.data, choices, steerable };
}
