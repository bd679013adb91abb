import { ServerConnection } from '@jupyterlab/services';
import { PromiseDelegate } from '@lumino/coreutils';

import { Requests } from './protocol';

/** An error with a code, which a host gets as it is. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

interface Message {
  id?: number;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string; data?: unknown };
}

/** What a handler gives is the answer, unless it has called `done` to answer null sooner. */
export type Handlers = Record<
  string,
  (params: never, cancelled: AbortSignal, done: () => void) => unknown
>;

const LONGEST_MESSAGE = 20_000_000; // characters; the server closes the socket on far more
const LONGEST_PAUSE = 10_000;

/** JSON-RPC in both directions over a websocket, which is opened again whenever it drops. */
export class Channel {
  private socket!: WebSocket;
  private count = 0;
  private failures = 0;
  private retry?: number;
  private readonly asked = new Map<number, PromiseDelegate<unknown>>();
  private readonly answering = new Map<number, AbortController>();

  constructor(
    private readonly url: string,
    private readonly settings: ServerConnection.ISettings,
    private readonly handlers: Handlers,
    private readonly toggled: (open: boolean) => void,
  ) {
    this.open();
  }

  request<M extends keyof Requests>(method: M, params: Requests[M][0]): Promise<Requests[M][1]> {
    const answer = new PromiseDelegate<unknown>();
    if (this.send({ id: ++this.count, method, params })) {
      this.asked.set(this.count, answer);
    } else {
      answer.reject(new Error('Jupyter Server cannot be reached.'));
    }
    return answer.promise as Promise<Requests[M][1]>;
  }

  notify(method: string): void {
    this.send({ method, params: {} });
  }

  close(): void {
    window.clearTimeout(this.retry);
    this.socket.onclose = null;
    this.socket.close();
    this.lose();
  }

  private open(): void {
    const url = new URL(this.url);
    if (this.settings.appendToken && this.settings.token) {
      url.searchParams.set('token', this.settings.token);
    }
    this.socket = new this.settings.WebSocket(url);
    this.socket.onopen = () => {
      this.failures = 0;
      this.toggled(true);
    };
    this.socket.onmessage = event => this.receive(JSON.parse(event.data as string) as Message);
    this.socket.onclose = () => {
      this.lose();
      const pause = Math.min(250 * 2 ** this.failures++, LONGEST_PAUSE);
      this.retry = window.setTimeout(() => this.open(), pause);
    };
  }

  private lose(): void {
    this.asked.forEach(answer => answer.reject(new Error('Jupyter Server closed the connection.')));
    this.asked.clear();
    this.answering.forEach(work => work.abort());
    this.answering.clear();
    this.toggled(false);
  }

  private send(message: Message): boolean {
    const text = JSON.stringify(message);
    if (text.length > LONGEST_MESSAGE) {
      throw new Refusal('TOO_LARGE', 'That is over 20 MB. Ask for fewer cells, or no outputs.');
    }
    const open = this.socket.readyState === WebSocket.OPEN;
    if (open) {
      this.socket.send(text);
    }
    return open;
  }

  private receive({ id, method, params, result, error }: Message): void {
    if (method === 'notifications/cancelled') {
      this.answering.get((params as { requestId: number }).requestId)?.abort();
    } else if (method) {
      void this.answer(method, params, id);
    } else if (id) {
      const answer = this.asked.get(id);
      this.asked.delete(id);
      if (error) {
        answer?.reject(new Error(error.message));
      } else {
        answer?.resolve(result);
      }
    }
  }

  private async answer(method: string, params: unknown, id?: number): Promise<void> {
    const work = new AbortController();
    const reply = (body: Message) => {
      // After a drop the numbers start again, so a late answer could be taken for another's.
      if (id && this.answering.get(id) === work) {
        this.send({ id, ...body });
        this.answering.delete(id);
      }
    };
    if (id) {
      this.answering.set(id, work);
    }
    try {
      const handler = this.handlers[method];
      if (!handler) {
        throw new Error(`This tab does not know ${method}. Reload it.`);
      }
      const result = await handler(params as never, work.signal, () => reply({ result: null }));
      reply({ result: result ?? null });
    } catch (error) {
      const data = { code: error instanceof Refusal ? error.code : 'TOOL_ERROR' };
      reply({ error: { code: -32000, message: (error as Error).message, data } });
    }
  }
}
