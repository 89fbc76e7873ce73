import { z } from "zod";
import { MAX_PREVIEW_SECONDS, type Preview } from "../core/preview.js";
import { serviceNameSchema } from "../core/service.js";
import { integerField, isoSchema } from "./fields.js";

export const previewRequestSchema = z.object({
  service: serviceNameSchema.describe("A service of the session that has a port"),
  expires_in_seconds: integerField(1, MAX_PREVIEW_SECONDS).optional().describe("Default 3,600"),
  renew: z
    .string()
    .max(2048)
    .optional()
    .describe(
      "An earlier URL of this service. If it still works, it is given again with the new expiry, so that its page " +
        "keeps its cookies and storage. Otherwise the answer has a new one",
    ),
});

export const previewSchema = z
  .object({
    preview_id: z.string().describe("Names it for revoking. It is no secret"),
    service: z.string().describe("The service that it leads to"),
    url: z.string().describe("Whoever has it can use the service, with no other credentials"),
    expires_at: isoSchema.describe("When it stops working, and what is open through it ends"),
  })
  .meta({ id: "Preview" });

/**
 * @example
 * const { url, expires_at }: Preview = await client.previews.create("s1", { service: "web" });
 */
export type WirePreview = z.infer<typeof previewSchema>;

export function wirePreview({ previewId, service, url, expiresAt }: Preview): WirePreview {
  return { preview_id: previewId, service, url, expires_at: expiresAt.toISOString() };
}
