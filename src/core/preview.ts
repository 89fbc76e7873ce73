export const DEFAULT_PREVIEW_SECONDS = 3600;
export const MAX_PREVIEW_SECONDS = 7 * 24 * 3600;

/**
 * A URL that leads to a service of a session.
 *
 * @example
 * const { url, expiresAt }: Preview = await coder.session("s1").previewUrl("web");
 */
export interface Preview {
  /** Names it for revoking. It is no secret. */
  previewId: string;
  service: string;
  /** Whoever has it can use the service, with no other credentials. */
  url: string;
  expiresAt: Date;
}
