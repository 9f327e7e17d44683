/** Payloads by event name. Extend it by declaration merging, or let `modhost types` do so. */
export interface Events {}

/** What a mod answers, by the name of the request. */
export interface Answers {}

export type JsonObject = Record<string, unknown>;

/** Any name, written so that editors still suggest the declared ones. */
export type EventName = keyof Events | (string & {});

export type Payload<Name> = Name extends keyof Events ? Events[Name] : object;

export type Answer<Name> = Name extends keyof Answers ? Answers[Name] : JsonObject | null;

export type Visibility = "public" | "network" | "channel" | "direct" | "restricted" | "mod_only";

export interface NetworkEvent<Name = string, Body = JsonObject> {
  name: Name;
  payload: Body;
  /** Its position in the log, or null if it was not saved. */
  seq: number | null;
  id: string;
  /** An agent's id, `mod:NAME`, the network's id or `system`. */
  source: string;
  sourceGroup: string | null;
  target: string | null;
  /** Unix seconds. */
  timestamp: number;
  visibility: Visibility;
  /** The `seq` of the event that a mod emitted this one for. */
  cause: number | null;
  metadata: JsonObject;
}

type DeclaredNames<Pattern> = Extract<keyof Events, Pattern extends `${infer Prefix}*` ? `${Prefix}${string}` : Pattern>;

type DeclaredEvent<Name> = Name extends keyof Events ? NetworkEvent<Name, Events[Name]> : never;

/** The declared events that a pattern matches, told apart by `name`. With none declared, any event. */
export type EventMatching<Pattern> = [DeclaredNames<Pattern>] extends [never]
  ? NetworkEvent
  : DeclaredEvent<DeclaredNames<Pattern>>;

export type Listener<Pattern = string> = (
  payload: EventMatching<Pattern>["payload"],
  event: EventMatching<Pattern>,
) => unknown;

export interface SubscribeOptions {
  /** Start after this `seq` instead of now. 0 gives all the history that the agent may see. */
  after?: number;
  /** Only events from this agent or `mod:NAME`. */
  source?: string;
}

export interface EmitOptions {
  /** True by default. If false, the event goes to those listening now and is not logged. */
  save?: boolean;
  /** An agent's id, `agent:broadcast`, `channel:NAME`, `group:NAME` or `mod:NAME`. */
  to?: string;
  visibility?: Visibility;
  /** Random by default. An event that repeats an id changes nothing and gets the first result. */
  id?: string;
  metadata?: object;
  allowedAgents?: readonly string[];
  requiredPermission?: string;
}

export interface EmitResult<Data = JsonObject | null> {
  /** Null if it was not logged: an unsaved event, a command, or a request that changed nothing. */
  seq: number | null;
  eventId: string;
  /** The answer of the mod or command. */
  data: Data;
  message: string | undefined;
}
