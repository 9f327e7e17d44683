import { endpoint, request } from "./http.js";

/** An async iterable, such as a file's read stream, works in Node only. */
export type FileContent = Blob | BufferSource | Uint8Array | string | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

export interface UploadOptions {
  mimeType?: string;
  /** Who hears of the file: an agent's id or `channel:NAME`. Any agent with the file's id can download it. */
  to?: string;
  signal?: AbortSignal;
}

export interface UploadedFile {
  fileId: string;
  filename: string;
  mimeType: string;
  size: number;
}

export interface DownloadedFile extends UploadedFile {
  body: ReadableStream<Uint8Array>;
}

export interface Access {
  url: string | URL;
  secret: string | undefined;
}

export async function upload(access: Access, filename: string, content: FileContent, options: UploadOptions): Promise<UploadedFile> {
  const url = endpoint(access.url, "/v1/files");
  url.searchParams.set("filename", filename);
  if (options.to) url.searchParams.set("target_id", options.to);
  const headers = authorization(access);
  if (options.mimeType) headers.set("content-type", options.mimeType);
  const body = content as BodyInit;
  const response = await request(url, { method: "POST", headers, body, duplex: "half", signal: options.signal });
  const file = await response.json();
  return { fileId: file.file_id, filename: file.filename, mimeType: file.mime_type, size: file.size };
}

export async function download(access: Access, fileId: string, signal: AbortSignal | undefined): Promise<DownloadedFile> {
  const url = endpoint(access.url, `/v1/files/${encodeURIComponent(fileId)}`);
  const { headers, body } = await request(url, { headers: authorization(access), signal });
  const encodedName = headers.get("content-disposition")?.split("filename*=UTF-8''")[1];
  return {
    fileId,
    filename: encodedName ? decodeURIComponent(encodedName) : fileId,
    mimeType: headers.get("content-type") ?? "application/octet-stream",
    size: Number(headers.get("content-length")),
    body: body ?? new Blob().stream(),
  };
}

function authorization({ secret }: Access): Headers {
  return new Headers(secret === undefined ? {} : { authorization: `Bearer ${secret}` });
}
