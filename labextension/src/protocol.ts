/**
 * The messages on a tab's websocket. The other end is `jupyter_mcp/server_extension/`, which passes
 * `panel/*` requests on to `jupyter_mcp/tools/panel.py` in the kernel.
 */

export interface Schema {
  type?: string | string[];
  format?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

/** A tool, resource, prompt or shared variable that the notebook has registered. */
export interface Offer {
  kind: 'tools' | 'resources' | 'templates' | 'prompts' | 'variables';
  name: string;
  description: string;
  /** Whether the item is switched on, or null if it has no switch. */
  on: boolean | null;
  builtin?: boolean;
  /** The Python variable that the item is bound to. */
  variable?: string | null;
  schema?: Schema | null;
  /** Changes when the item's function is redefined. */
  version?: number;
}

export interface Call {
  ref: string;
  name: string;
  caller: string;
  /** `waiting`, `running`, `ok`, or the code of an error. */
  outcome: string;
  started: number;
  seconds: number | null;
}

export interface Change {
  id: string;
  tables: string;
  summary: string;
  caller: string;
  time: number;
  undoable: boolean;
  undone: boolean;
}

/** A kernel's options, calls and changes, which remain after it stops serving. */
export interface Activity {
  name: string;
  flags: string[];
  hosts: { name: string; seen: number }[];
  calls: Call[];
  total: number;
  changes: Change[];
  /** The changes and the `run_python` code that are in no cell yet, newest first. */
  unkept: { id: string; title: string; source: string }[];
}

/** The state of a kernel that is serving. */
export interface State extends Activity {
  /** Identifies this state. The kernel answers a request with this mark once the state changes. */
  mark: unknown;
  offers: Offer[];
  /** Why new hosts cannot find the notebook. */
  problem: string | null;
}

export interface Host {
  id: string;
  title: string;
  config: string;
  /** The shell command that connects this host on another machine. */
  command: string;
}

export interface HostList {
  hosts: Host[];
  /** The name of Jupyter's machine, or null if that is known not to be the user's machine. */
  machine: string | null;
}

export interface Guest {
  name: string;
  access: string;
}

/** The cell to change, with the type and source that the host last read, to detect conflicts. */
interface Target {
  id: string;
  expected: { cell_type: string; source: string };
}

/** A start and an end in a source, and the text that replaces what is between them. */
export type Span = [start: number, end: number, text: string];

export type CellChange =
  | ({ action: 'write'; cell_type: string; source: string; spans: Span[] } & Target)
  | ({ action: 'move'; before: string | null } & Target)
  | ({ action: 'delete' | 'clear' } & Target);

export type Edit =
  | { action: 'insert'; id: string; cell_type: string; source: string; before: string | null }
  | CellChange;

/** The requests that a tab makes, as `[params, result]`. */
export interface Requests {
  'panel/state': [{ mark: unknown; calls: number }, Partial<State>];
  'panel/call': [{ ref: string }, Record<string, string>];
  'panel/card': [object, string];
  'panel/cancel': [{ ref: string }, null];
  'panel/switch': [{ kind: string; name: string; on: boolean }, null];
  'panel/stop': [object, null];
  /** The tab is sending cells. Once all are sent, `last` is the id of the last request. */
  'panel/sending': [{ session: string; last: string | null }, null];
  'hosts/list': [{ origin: string }, HostList];
  'hosts/install': [{ host: string }, string];
  'guests/list': [object, Guest[]];
  'guests/check': [{ tools: string[]; scopes: string[] }, string[]];
  'guests/create': [{ name: string; tools: string[]; scopes: string[]; days: number }, string];
  'guests/revoke': [{ name: string }, null];
}
