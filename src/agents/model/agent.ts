import { Component } from "../component.js";
import { type AgentOptions, parseModelOptions } from "./options.js";
import { modelWorkplace } from "./workplace.js";

/**
 * A model with instructions, tools and a session's history, on the same queue as the harness agents. It needs the `ai`
 * package, and takes the model of any of its providers.
 *
 * @example
 * const helper = new Agent({ id: "helper", db, model: google("gemini-3.8-flash"), tools: [refund] });
 * const run = await helper.run("Where is order 17?", { sessionId });
 */
export class Agent<Output = unknown> extends Component<Output, "agent"> {
  constructor(options: AgentOptions<Output>) {
    const setup = parseModelOptions(options, "Agent");
    super("agent", setup.base, modelWorkplace(setup));
  }
}
