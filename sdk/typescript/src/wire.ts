// The server's JSON, and its translation to and from the public types.

import { type ErrorCode, ModhostError } from "./error.js";
import type { EmitOptions, JsonObject, NetworkEvent, Visibility } from "./events.js";

export interface Problem {
  code: ErrorCode;
  status: number;
  detail: string;
  data?: unknown;
}

interface WireEvent {
  seq: number | null;
  event_id: string;
  event_name: string;
  source_id: string;
  source_agent_group: string | null;
  target_id: string | null;
  timestamp: number;
  visibility: Visibility;
  cause: number | null;
  payload: JsonObject;
  metadata: JsonObject;
}

/** Emits have numbers as ids and all else has strings. An error with a null id is why the socket is closing. */
export type Frame =
  | { type: "authenticated"; agent_id: string }
  | { type: "subscribed"; id: string; after: number }
  | { type: "unsubscribed"; id: string }
  | { type: "event"; subscriptions: string[]; event: WireEvent }
  | { type: "result"; id: number; success: true; event_id: string; seq: number | null; message?: string; data: JsonObject | null }
  | { type: "result"; id: number; success: false; error: Problem }
  | { type: "error"; id: number | string | null; error: Problem };

export function toError({ code, detail, status, data }: Problem): ModhostError {
  return new ModhostError(code, detail, { status, data });
}

export function toEvent(event: WireEvent): NetworkEvent {
  return {
    name: event.event_name,
    payload: event.payload,
    seq: event.seq,
    id: event.event_id,
    source: event.source_id,
    sourceGroup: event.source_agent_group,
    target: event.target_id,
    timestamp: event.timestamp,
    visibility: event.visibility,
    cause: event.cause,
    metadata: event.metadata,
  };
}

export function sendFrame(id: number, name: string, payload: unknown, options: EmitOptions): string {
  const { id: eventId, to, save, visibility, metadata, allowedAgents, requiredPermission, ...others } = options;
  // A misspelt `to` or `visibility` must not widen an event's audience in silence.
  const [unknown] = Object.keys(others);
  if (unknown) throw new ModhostError("invalid", `${unknown} is not an option of emit`);
  const event = {
    event_name: name,
    event_id: eventId || randomId(),
    target_id: to,
    payload,
    save,
    visibility,
    metadata,
    allowed_agents: allowedAgents,
    required_permission: requiredPermission,
  };
  try {
    return JSON.stringify({ type: "send", id, event });
  } catch (cause) {
    throw new ModhostError("invalid", "the event cannot be written as JSON", { cause });
  }
}

// Pages from insecure origins have no `crypto.randomUUID`.
function randomId(): string {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}
