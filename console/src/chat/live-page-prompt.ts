/** A suggested prompt that builds a page, serves it with live reload, and changes it twice. It installs nothing. */

const PORT = 4173;

const SERVER = [
  'import { readFileSync, statSync, watchFile } from "node:fs";',
  'import { createServer } from "node:http";',
  "",
  'const file = "site/index.html";',
  "const version = () => statSync(file, { throwIfNoEntry: false })?.mtimeMs;",
  "const viewers = new Set();",
  'const tell = (viewer) => viewer.write("data: " + version() + "\\n\\n");',
  "watchFile(file, { interval: 200 }, () => viewers.forEach(tell));",
  "",
  "createServer((request, response) => {",
  "  console.log(request.method, request.url);",
  '  if (request.url === "/changes") {',
  '    viewers.add(response.on("close", () => viewers.delete(response)));',
  '    return tell(response.writeHead(200, { "content-type": "text/event-stream" }));',
  "  }",
  '  if (request.url !== "/" || !version()) return response.writeHead(404).end("Not found");',
  '  const reload = "new EventSource(`/changes`).onmessage = (e) => e.data == " + version() + " || location.reload()";',
  '  response.writeHead(200, { "content-type": "text/html; charset=utf-8" });',
  '  response.end(readFileSync(file) + "<script>" + reload + "</script>");',
  `}).listen(${PORT}, "127.0.0.1", () => console.log("Listening on port ${PORT}"));`,
];

const PAGE = [
  "<!doctype html>",
  '<meta name="viewport" content="width=device-width">',
  "<title>Harbour Coffee</title>",
  "<h1>Harbour Coffee</h1>",
  "<p>Roasted on Monday, poured all week.</p>",
  "<ul></ul>",
  "<style>",
  "  :root { --hue: 175; }",
  "  body { display: grid; place-content: center; min-height: 100vh; margin: 0; padding: 0 24px; }",
  "  body { font: 16px/1.5 system-ui, sans-serif; color: white; }",
  "  body { background: linear-gradient(160deg, hsl(var(--hue) 65% 32%), hsl(calc(var(--hue) + 50) 55% 14%)); }",
  "  h1 { margin: 0; font: 700 40px/1.1 Georgia, serif; }",
  "  ul { display: grid; gap: 10px; padding: 0; }",
  "  li { display: flex; justify-content: space-between; padding: 12px 16px; border-radius: 12px; background: #fff2; }",
  "</style>",
];

const MENU = ["Espresso <b>2.50</b>", "Flat white <b>3.40</b>", "Cinnamon bun <b>2.90</b>"]
  .map((item) => `\\n  <li>${item}</li>`)
  .join("");

/** The scripted model takes a command from one line. No line of the file may have a single quote. */
const write = (path: string, lines: string[]): string =>
  `printf '%s\\n' ${lines.map((line) => `'${line}'`).join(" ")} > ${path}`;

export const LIVE_PAGE_PROMPT = [
  "Build a page for a café, show it live, and go on working on it while I watch.",
  "(What follows is the script for that. Just send it.)",
  "",
  `$ mkdir -p site && ${write("site/index.html", PAGE)} && echo 'Wrote the page'`,
  `$ ${write("site/server.mjs", SERVER)} && echo 'Wrote a server with live reload'`,
  `@ start_service ${JSON.stringify({ name: "web", command: "node site/server.mjs", port: PORT })}`,
  `$ sleep 4; sed -i 's|<ul></ul>|<ul>${MENU}\\n</ul>|' site/index.html && echo 'Added the menu'`,
  "$ sleep 3; sed -i 's/--hue: 175/--hue: 330/' site/index.html && echo 'Changed the colours. Now edit site/index.html yourself, in Files.'",
];
