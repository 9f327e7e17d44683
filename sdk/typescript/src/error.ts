type ServerCode =
  | "invalid"
  | "schema_mismatch"
  | "unauthenticated"
  | "forbidden"
  | "not_found"
  | "method_not_allowed"
  | "conflict"
  | "gone"
  | "too_large"
  | "unanswered"
  | "rate_limited"
  | "overloaded"
  | "stopping"
  | "mod_failed"
  | "mod_suspended"
  | "emit_loop"
  | "storage_failed"
  | "outcome_unknown";

export type ErrorCode = ServerCode | "unreachable" | "queue_full" | "closed";

export class ModhostError extends Error {
  override readonly name = "ModhostError";
  /** Stable, unlike the message. */
  readonly code: ErrorCode;
  /** The HTTP status, if the server gave the error. */
  readonly status: number | undefined;
  /** From the mod that refused, or for `schema_mismatch` the `path` of the field. */
  readonly data: unknown;

  constructor(code: ErrorCode, message: string, details: { status?: number; data?: unknown; cause?: unknown } = {}) {
    super(message, details);
    this.code = code;
    this.status = details.status;
    this.data = details.data;
  }
}
