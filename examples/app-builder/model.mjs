// What a real model would work out for itself.
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { ScriptedModel } from "turnhold/testing";

const app = readFileSync(new URL("app.mjs", import.meta.url), "base64");
const heading = (text) => ({ shell: `echo '<h1>${text}</h1>' > next.html && mv next.html index.html` });

/** `finishThinking` lets the second turn end, which waits for that after its edit. */
export async function startModel() {
  const viewer = new EventEmitter();
  const seen = once(viewer, "seen");
  const steps = {
    "Build a page for my bakery": [
      { shell: `echo ${app} | base64 -d > app.mjs` },
      heading("A bakery"),
      { tool: "start_service", args: { name: "web", command: "node app.mjs", port: 3000 } },
    ],
    "Call it Rye & Co": [heading("Rye & Co"), seen.then(() => ({ text: "Renamed." }))],
    "Make it a cafe": [heading("Rye Cafe")],
  };
  const script = ({ prompt, toolResults }) => steps[prompt]?.[toolResults.length] ?? { text: "Done." };
  return Object.assign(await ScriptedModel.start({ script }), { finishThinking: () => viewer.emit("seen") });
}
