export { doctorCommand } from "./doctor.js";
export { ensure, setupCommand } from "./ensure.js";
export type { Need } from "./needs.js";
