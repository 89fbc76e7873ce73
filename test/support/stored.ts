import { expect, onTestFinished } from "vitest";
import { Service } from "../../src/compose/service.js";
import { StoredSource } from "../../src/compose/stored/source.js";
import { newDb } from "./agents.js";
import { apiOn, JWT, signedIn } from "./http.js";

const ACTIONS = { components: "read write delete", sessions: "read write delete" };
export const ALL_SCOPES = Object.entries({
  ...ACTIONS,
  agents: "read run",
  teams: "read run",
  workflows: "read run",
}).flatMap(([resource, actions]) => actions.split(" ").map((action) => `${resource}:${action}`));

/** One caller's view of an API. */
function clientOf(api, headers) {
  const send = (method, path, json?) => api.call(method, path, { json, headers });
  const submit = (path, message, fields?, more?) =>
    api.call("POST", `${path}/runs`, { json: { message, stream: false, ...fields }, headers: { ...headers, ...more } });
  const create = (type, id, config, more?) =>
    send("POST", "/components", {
      component_type: type,
      component_id: id,
      name: id,
      config,
      stage: "published",
      ...more,
    });
  return {
    send,
    create,
    run: submit,
    queue: (path, message, fields?, more?) => submit(path, message, { background: true, ...fields }, more),
    poll: (path, run) => send("GET", `${path}/runs/${run.run_id}?session_id=${run.session_id}`),
    async store(type, id, config, more?) {
      const { status, body } = await create(type, id, config, more);
      expect({ status, detail: body.detail }).toEqual({ status: 201, detail: undefined });
    },
    async publish(id, config) {
      const { status, body } = await send("POST", `/components/${id}/configs`, { config, stage: "published" });
      expect({ status, detail: body.detail }).toEqual({ status: 201, detail: undefined });
    },
  };
}

/** A replica that takes JWTs. With `works: false` it accepts runs, and claims none until `service.start()`. */
export async function startReplica({ db = newDb(), registry, works = true, ...lists }) {
  const sources = registry ? [new StoredSource(registry)] : [];
  const service = new Service({ db, sources, queue: { stopTimeoutSeconds: 0 }, ...lists });
  if (works) await service.start();
  onTestFinished(() => service.drain());
  const api = apiOn(service, { jwt: JWT });
  const as = async (sub, claims?) => clientOf(api, await signedIn({ sub, scopes: ALL_SCOPES, ...claims }));
  const finished = async ({ run_id }) => (await service.queue()).watch.wait(run_id, AbortSignal.timeout(60_000));
  return { db, service, api, as, finished, admin: await as(undefined, { scopes: ["agent_os:admin"] }) };
}
