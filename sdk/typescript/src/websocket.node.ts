// Node's own WebSocket cannot be torn down: closing it on a dead peer keeps the process alive.

import { WebSocket } from "ws";
import type { Socket } from "./websocket.js";

export function openSocket(url: string): Socket {
  // With a limit of its own, the client could never resume past an event that the server allows.
  return new WebSocket(url, { maxPayload: 0 });
}
