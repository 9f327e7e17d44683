export { connect } from "./client.js";
export type { Client, ConnectOptions } from "./client.js";
export { ModhostError } from "./error.js";
export type { ErrorCode } from "./error.js";
export type * from "./events.js";
export type { DownloadedFile, FileContent, UploadedFile, UploadOptions } from "./files.js";
