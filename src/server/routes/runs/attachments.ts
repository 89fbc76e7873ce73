import { attachmentPieces, findAttachment } from "../../../queue/attachments.js";
import { type Route, route } from "../../http/route.js";
import { byteResponse, FILE_ANSWERS } from "../files/byte-response.js";
import { runOfSession, sessionAccess, visibleSession } from "../sessions/lookup.js";

/** What one piece takes on its way from the database to the socket. */
const PIECE_COST = 3 * 2 ** 20;
/** An attachment has one of these only if its bytes say so. Any other type is what its sender declared. */
const SHOWN_TYPE = /^image\/(png|jpeg|gif|webp)$/;

export function attachmentRoute(): Route {
  return route(
    {
      method: "get",
      path: "/sessions/{session_id}/runs/{run_id}/attachments/{name}",
      operationId: "download_attachment",
      tag: "Sessions",
      summary: "Download a run's attachment",
      description:
        "The bytes as they were sent, by the name in the run's attachments. They are kept for as long as the session, whatever became of the run.",
      access: sessionAccess("read"),
      answers: { 200: FILE_ANSWERS[200] },
      errors: { 404: "No such session, run or attachment, or the session is another user's" },
    },
    async (call) => {
      const { sql, param, memory } = call;
      const run = await runOfSession(call, await visibleSession(call));
      const { name, mediaType, sizeBytes, ...stored } = await findAttachment(sql, run.runId, param("name"));
      await memory.hold(Math.min(PIECE_COST, sizeBytes * 6));
      return byteResponse(call, attachmentPieces(sql, stored, 0, sizeBytes), {
        name,
        type: SHOWN_TYPE.test(mediaType) ? mediaType : "application/octet-stream",
        headers: { "content-length": String(sizeBytes) },
      });
    },
  );
}
