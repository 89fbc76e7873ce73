// The app that the scripted model "writes". It serves index.html, reloads it on a change, and keeps likes in a file.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync, watch } from "node:fs";
import { createServer } from "node:http";

const processId = randomUUID();
const RELOAD = `<script>new EventSource("/changes").onmessage = () => location.reload()</script>`;
appendFileSync("likes.txt", "");

createServer((request, response) => {
  if (request.url === "/changes") {
    const watcher = watch(".", (_, name) => name === "index.html" && response.write("data: changed\n\n"));
    response.on("close", () => watcher.close());
    return response.writeHead(200, { "content-type": "text/event-stream" }).write(": watching\n\n");
  }
  if (request.method === "POST") appendFileSync("likes.txt", "+");
  const likes = `<form method="post"><button>Likes: ${readFileSync("likes.txt").length}</button></form>`;
  response.writeHead(200, { "content-type": "text/html; charset=utf-8", "x-process": processId });
  response.end(`<!doctype html>${readFileSync("index.html")}${likes}${RELOAD}`);
}).listen(3000, "127.0.0.1");
