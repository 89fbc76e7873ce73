import { onTestFinished } from "vitest";
import { ScriptedModel } from "../../src/testing/index.js";

const HEADERS = { authorization: "Bearer made-up", "anthropic-version": "2023-06-01" };

/** A scripted model, and a way to post to it that adds what every request needs. */
export async function startWithClient(script?, options?) {
  const model = await ScriptedModel.start({ script, ...options });
  onTestFinished(() => model.close());
  const post = (path, body, signal?, headers: Record<string, string> = HEADERS) => {
    const required = path.startsWith("/messages") ? { model: "m", max_tokens: 2000 } : { model: "m" };
    const url = (path.startsWith("/models/") ? model.geminiUrl : model.openaiUrl) + path;
    return fetch(url, { method: "POST", headers, body: JSON.stringify({ ...required, ...body }), signal });
  };
  return { model, post };
}
