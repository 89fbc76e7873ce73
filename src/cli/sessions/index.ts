export { deleteCommand, forkCommand, rewindCommand } from "./change.js";
export { exportCommand } from "./export.js";
export { diffCommand, filesCommand, listCommand, showCommand } from "./show.js";
