import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Hono } from "hono";
import type { Service } from "../compose/service.js";
import { packageDir } from "../core/folders.js";
import { parse } from "../core/parse.js";
import { onBehalfOf } from "../db/connection/requester.js";
import type { Sql } from "../db/sql.js";
import { BrowserPolicy } from "./access/browsers.js";
import { ANONYMOUS, authorize } from "./access/caller.js";
import { identifier } from "./access/credentials.js";
import { Allowance, Allowances, STRANGERS, userOf } from "./http/allowance.js";
import { refuseDeclaredExcess } from "./http/receive.js";
import { HttpError, json, quoted, toReportedError } from "./http/responses.js";
import { type Route, rawPath, readParams } from "./http/route.js";
import { sentWithin } from "./http/sending.js";
import { Waits } from "./http/waits.js";
import { appOptionsSchema, type HttpOptions } from "./options.js";
import type { RouteContext } from "./routes/context.js";
import { OUTPUTS_ROUTE, OutputLinks } from "./routes/files/output-links.js";
import { routeTable } from "./routes/table.js";

export interface ServedRequest {
  method: string;
  /** The route's pattern without the base path, such as `/agents/{agent_id}/runs`, or `unmatched`. */
  route: string;
  status: number;
  /** Until the status was known: a stream goes on after it. */
  ms: number;
}

export interface AppOptions extends HttpOptions {
  service: Service;
  /** Ends open streams and waits, cleanly, so that their clients can resume elsewhere. */
  closing: AbortSignal;
  isReady(): Promise<boolean>;
  /** In Prometheus's text format. */
  metrics(): Promise<string>;
  onRequest(served: ServedRequest): void;
  /** What the client is not shown: the cause of a 500, or of an answer that broke off. */
  onError(error: unknown): void;
}

/** The HTTP API, as a handler from Request to Response. It starts nothing and holds no connection of its own. */
export function createApp(options: AppOptions): Hono & { context: RouteContext } {
  const settings = parse(appOptionsSchema, options, "invalid_settings", "AgentServer");
  const { service, isReady, metrics, onRequest, onError } = options;
  const { version }: { version: string } = JSON.parse(readFileSync(join(packageDir(), "package.json"), "utf8"));
  const sql: Sql = { query: async (text, values) => (await service.queue()).db.query(text, values) };
  const context: RouteContext = {
    ...{ service, settings, version, sql, isReady, metrics, onError },
    waits: new Waits(options.closing),
    allowances: new Allowances(settings),
    links: new OutputLinks(sql, settings),
    browsers: new BrowserPolicy(settings),
    identify: identifier(settings),
  };
  const { allowances, browsers, identify } = context;

  async function admit(route: Route, request: Request): Promise<Response> {
    const caller = route.access === "open" ? ANONYMOUS : await identify(request);
    const param = readParams(route.path, request);
    authorize(caller, route.access, param);
    if (!route.streamsBody) refuseDeclaredExcess(request, settings.maxBodyBytes);
    const memory = new Allowance(allowances, route.access === "open" ? STRANGERS : undefined);
    try {
      memory.belongsTo(userOf(caller));
      const response = await onBehalfOf(memory.user, () =>
        route.serve({ request, caller, memory, param, sql, onError }, settings.maxBodyBytes),
      );
      return await sentWithin(memory, request, response);
    } catch (error) {
      memory.close();
      throw error;
    }
  }

  async function answer(request: Request, pattern: string, work: () => Promise<Response>): Promise<Response> {
    const started = performance.now();
    let response: Response;
    // A signed URL is its own credential, and is meant for an <img> on the product's pages.
    const embeddable = pattern.startsWith(`${OUTPUTS_ROUTE}/`);
    try {
      response = browsers.screen(request, embeddable) ?? (await work());
    } catch (error) {
      const { status, body, headers } = toReportedError(error, onError);
      response = json(body, status, headers);
    }
    browsers.addHeaders(request, response.headers, embeddable);
    onRequest({ method: request.method, route: pattern, status: response.status, ms: performance.now() - started });
    return response;
  }

  const app = new Hono({ getPath: rawPath });
  const routes = routeTable(context);
  for (const path of new Set(routes.map((route) => route.path))) {
    const methods = new Map(routes.filter((it) => it.path === path).map((it) => [it.method.toUpperCase(), it]));
    const pattern = `${settings.basePath}${path}`.replace(/\{(\w+)\}/g, ":$1").replace(/(?<=.)\/$/, "");
    app.all(pattern, ({ req: { raw: request } }) =>
      answer(request, path, () => {
        const route = methods.get(request.method === "HEAD" ? "GET" : request.method);
        if (route) return admit(route, request);
        const allow = [...methods.keys()].join(", ");
        throw new HttpError(405, `${path} does not take the method ${request.method}. Use ${allow}.`, { allow });
      }),
    );
  }
  app.notFound(({ req: { raw: request } }) =>
    answer(request, "unmatched", () => {
      throw new HttpError(404, `There is no route ${quoted(rawPath(request))}. ${settings.basePath}/docs lists them.`);
    }),
  );
  return Object.assign(app, { context });
}
