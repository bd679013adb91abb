/** A minimal MCP client, with which the panel calls the endpoint that hosts use. */

import { ServerConnection } from '@jupyterlab/services';

import { ToolResult } from './app/result';

/** The host name under which the panel's own calls are logged. */
export const PANEL_HOST = 'MCP panel';

const PROTOCOL_VERSION = '2026-07-28';
const VIEW_URI = 'ui://jupyter-mcp/view.html';
const META = JSON.stringify({
  progressToken: 1,
  'io.modelcontextprotocol/protocolVersion': PROTOCOL_VERSION,
  'io.modelcontextprotocol/clientInfo': { name: PANEL_HOST, version: '1' },
  'io.modelcontextprotocol/clientCapabilities': {
    extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } },
  },
});

export interface Progress {
  progress: number;
  total?: number;
  message?: string;
}

type OnProgress = (progress: Progress) => void;

interface Message {
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: Error;
}

/** One notebook's MCP endpoint, reached with the user's Jupyter login. */
export class Endpoint {
  constructor(
    private readonly path: string,
    private readonly server: ServerConnection.ISettings,
  ) {}

  /**
   * Call a tool, and wait however long the call takes. The arguments are JSON text, so that
   * JavaScript rounds no number.
   */
  async call(name: string, argumentsJson: string, onProgress?: OnProgress): Promise<ToolResult> {
    const members = `"name":${JSON.stringify(name)},"arguments":${argumentsJson}`;
    const result = await this.request<ToolResult>('tools/call', name, members, onProgress);
    const id = stillRunningId(result);
    return id ? this.call('get_notebook_result', JSON.stringify({ id }), onProgress) : result;
  }

  /** Return the HTML of the view in which hosts show results. */
  async readView(): Promise<string> {
    type Read = { contents: [{ text: string }] };
    const read = await this.request<Read>('resources/read', VIEW_URI, `"uri":"${VIEW_URI}"`);
    return read.contents[0].text;
  }

  /** Send a request. `members` is the JSON of its params, without the braces. */
  private async request<Result>(
    method: string,
    name: string,
    members: string,
    onProgress?: OnProgress,
  ): Promise<Result> {
    const headers = {
      Accept: 'application/json, text/event-stream',
      'Content-Type': 'application/json',
      'MCP-Protocol-Version': PROTOCOL_VERSION,
      'Mcp-Method': method,
      'Mcp-Name': name,
    };
    const body = `{"jsonrpc":"2.0","id":1,"method":"${method}","params":{${members},"_meta":${META}}}`;
    const url = new URL(this.path, this.server.baseUrl).href;
    const init = { method: 'POST', headers, body };
    const response = await ServerConnection.makeRequest(url, init, this.server);
    for await (const message of messagesOf(response)) {
      if (message.result) {
        return message.result as Result;
      } else if (message.method === 'notifications/progress') {
        onProgress?.(message.params as Progress);
      } else if (!message.method) {
        throw new Error(message.error?.message ?? response.statusText);
      }
    }
    throw new Error('The answer broke off. The call may have run.');
  }
}

/** Yield the messages of a JSON reply or an event stream. Our gateway sends one in each line. */
async function* messagesOf(response: Response): AsyncGenerator<Message> {
  if (!response.headers.get('Content-Type')?.startsWith('text/event-stream')) {
    yield (await response.json()) as Message;
    return;
  }
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop()!;
    for (const line of lines.filter(line => line.startsWith('data:'))) {
      yield JSON.parse(line.slice('data:'.length)) as Message;
    }
  }
}

/** Return the id with which to wait for a call, if `result` says that it is still running. */
function stillRunningId({ isError, content }: ToolResult): string | undefined {
  try {
    const error = JSON.parse(content[0]!.text!) as { code: string; details: { id: string } };
    return isError && error.code === 'STILL_RUNNING' ? error.details.id : undefined;
  } catch {
    return undefined; // the result is not one of our errors
  }
}
