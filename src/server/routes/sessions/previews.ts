import { rebuiltRunner } from "../../../compose/factory/session.js";
import { previewBase, previewDomainOf } from "../../../core/preview-domain.js";
import { previewRequestSchema, previewSchema, wirePreview } from "../../../wire/previews.js";
import { sessionQuerySchema } from "../../../wire/sessions.js";
import { HttpError, json, noContent } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { hostOf, isSecure } from "../../listen-address.js";
import type { RouteContext } from "../context.js";
import type { FileLookup } from "../files/lookup.js";
import { sessionAccess, visibleSession } from "./lookup.js";

/** The API's origin, as the caller named it. */
function reachedBy(request: Request): string {
  const origin = `${isSecure(request) ? "https" : "http"}://${hostOf(request)}`;
  if (URL.canParse(origin)) return origin;
  throw new HttpError(400, "The request's Host is malformed.");
}

export function previewRoutes({ service, settings }: RouteContext, lookup: FileLookup): Route[] {
  const domain = previewDomainOf(settings.previewDomain);
  const path = "/sessions/{session_id}/previews";
  const shared = { tag: "Previews", access: sessionAccess("write"), query: sessionQuerySchema.pick({ user_id: true }) };
  const revoking = {
    ...shared,
    method: "delete",
    description: "What is open through it, such as a download or a WebSocket, ends too, on every replica.",
    answers: { 204: { description: "Revoked" } },
  } as const;
  return [
    route(
      {
        ...shared,
        method: "post",
        path,
        operationId: "create_preview",
        summary: "Make a URL that leads to a service",
        description: "The URL has an origin of its own. Making it does not wake the computer; a request to it does.",
        body: previewRequestSchema,
        answers: { 200: jsonAnswer("The URL, and when it expires", previewSchema) },
        errors: {
          400: "The service has no port, or the session's agent has no sandbox",
          404: "No such session or service, or the session is another user's",
          409: "The session has too many previews",
        },
      },
      async (call) => {
        const session = await visibleSession(call);
        const { service: name, expires_in_seconds: expiresInSeconds, renew } = call.body;
        const handle = lookup.handleOf(session, await rebuiltRunner(service, session.sessionId));
        const base = previewBase(domain, reachedBy(call.request));
        return json(wirePreview(await handle.previewUnder(base, name, { expiresInSeconds, renew })));
      },
    ),
    route(
      { ...revoking, path, operationId: "revoke_previews", summary: "Revoke all of a session's previews" },
      async (call) => {
        await lookup.handleOf(await visibleSession(call)).revokePreviews();
        return noContent();
      },
    ),
    route(
      {
        ...revoking,
        path: `${path}/{preview_id}`,
        operationId: "revoke_preview",
        summary: "Revoke a preview",
        errors: { 404: "No such session or preview, or the session is another user's" },
      },
      async (call) => {
        await lookup.handleOf(await visibleSession(call)).revokePreview(call.param("preview_id"));
        return noContent();
      },
    ),
  ];
}
