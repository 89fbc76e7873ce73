export type { S3CheckpointStoreOptions } from "./options.js";
export { S3CheckpointStore } from "./s3-store.js";
