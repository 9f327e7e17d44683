import { ModhostError } from "./error.js";
import { type Problem, toError } from "./wire.js";

/** Keeps the path of `base`, for a server behind a proxy. */
export function endpoint(base: string | URL, path: string): URL {
  if (!/^https?:\/\//i.test(String(base))) throw new ModhostError("invalid", "url must start with http:// or https://");
  const url = new URL(base);
  return new URL(url.origin + url.pathname.replace(/\/+$/, "") + path);
}

/** Resolves only to a success. */
export async function request(url: URL, init: RequestInit & { duplex?: "half" }): Promise<Response> {
  // To be able to follow a redirect, fetch would keep a whole upload in memory.
  const response = await fetch(url, { ...init, redirect: "error" }).catch((cause: unknown) => {
    if (cause instanceof Error && cause.name === "AbortError") throw cause;
    throw new ModhostError("unreachable", `no answer from ${url.origin}`, { cause });
  });
  if (response.ok) return response;
  const problem: Problem | undefined = await response.json().catch(() => undefined);
  if (problem?.code) throw toError(problem);
  throw new ModhostError("unreachable", `${url.origin} answered ${response.status}, and not as modhost does`, {
    status: response.status,
  });
}
