/** What the platform's WebSocket and that of the `ws` package share. */
export interface Socket {
  addEventListener(type: "open" | "close" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (message: { data: unknown }) => void): void;
  send(text: string): void;
  close(): void;
  terminate?(): void;
}

export function openSocket(url: string): Socket {
  return new WebSocket(url);
}
