export { deleteCommand, forkCommand, rewindCommand } from "./change.js";
export { diffCommand } from "./diff.js";
export { exportCommand } from "./export.js";
export { filesCommand } from "./files.js";
export { listCommand, showCommand } from "./show.js";
