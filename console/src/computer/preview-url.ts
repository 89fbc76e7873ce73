import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { client } from "../api/client.js";
import { keep, recall } from "../ui/store.js";

const LIFETIME_SECONDS = 3600;
/** By the time that has passed and not by `expires_at`, since the browser's clock may be wrong. */
const RENEW_MS = (LIFETIME_SECONDS * 1000) / 4;
const RETRY_MS = 3000;

/** A renewed URL stays the same, so its page is not reloaded, and keeps its storage when the console is. */
export function usePreviewUrl(sessionId: string, service: string): UseQueryResult<string> {
  return useQuery({
    queryKey: ["preview", sessionId, service],
    async queryFn({ signal }) {
      const name = `preview ${service} ${sessionId}`;
      const renew = recall("sessionStorage", name) || undefined;
      const request = { service, renew, expires_in_seconds: LIFETIME_SECONDS };
      const { url } = await client.previews.create(sessionId, request, { signal });
      keep("sessionStorage", name, url);
      return url;
    },
    staleTime: RENEW_MS,
    gcTime: 0,
    refetchInterval: ({ state }) => (state.error ? RETRY_MS : RENEW_MS),
    // For a page that was opened in a new tab.
    refetchIntervalInBackground: true,
  });
}

/** Whatever is typed stays on the preview's origin. */
export const pageOf = (url: string, path: string): string => `${new URL(url).origin}/${path.replace(/^[/\\]+/, "")}`;
