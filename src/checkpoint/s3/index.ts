export type { S3CheckpointStoreOptions, S3Credentials } from "./options.js";
export { S3CheckpointStore } from "./s3-store.js";
