/** What the user could type in a cell: it needs the main thread, or works while nothing is served. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

export interface Server {
  name: string;
  description: string;
}

export interface ServerTool extends Server {
  cell: string;
}

type Evaluated = KernelMessage.IReplyErrorContent | { status: 'ok'; data: Record<string, unknown> };

/** Run code without touching the history, the execution count or the cells that are queued. */
async function execute(panel: NotebookPanel, code: string, expression = 'None'): Promise<unknown> {
  const kernel = panel.sessionContext.session?.kernel;
  if (!kernel) {
    throw new Error('This notebook has no kernel.');
  }
  const { content } = await kernel.requestExecute({
    code,
    silent: true,
    allow_stdin: false,
    stop_on_error: false,
    user_expressions: { value: expression },
  }).done;
  if (content.status !== 'ok' && content.status !== 'error') {
    throw new Error('A cell failed first. Try again.');
  }
  const value = content.status === 'ok' ? (content.user_expressions.value as Evaluated) : content;
  if (value.status === 'error') {
    throw new Error(value.evalue);
  }
  return value.data['application/json'];
}

/** The notebook's own `%mcp serve` line, so that starting again keeps its tools and options. */
export function serveLine(panel: NotebookPanel): string {
  const lines = panel.content.widgets
    .filter(cell => cell.model.type === 'code')
    .flatMap(cell => cell.model.sharedModel.getSource().match(/^%mcp +serve\b.*/gm) ?? []);
  return lines.at(-1) ?? '%mcp serve';
}

export async function startServing(panel: NotebookPanel, line: string): Promise<void> {
  await execute(panel, line);
}

/** An expression for one of our modules, which binds no name in the user's namespace. */
function ours(module: string): string {
  return `__import__('importlib').import_module('jupyter_mcp.${module}')`;
}

export async function undoChange(panel: NotebookPanel, id: string): Promise<void> {
  await execute(panel, `${ours('sharing')}.current_sharing().undo(${JSON.stringify(id)})`);
}

async function browse<T>(panel: NotebookPanel, call: string): Promise<T[]> {
  // The condition keeps a kernel that has connected to nothing from importing anything.
  const loaded = "'jupyter_mcp.client.registry' in __import__('sys').modules";
  const expression = `${ours('cells.servers')}.${call} if ${loaded} else None`;
  return ((await execute(panel, '', expression)) ?? []) as T[];
}

export function listServers(panel: NotebookPanel): Promise<Server[]> {
  return browse(panel, 'list_servers()');
}

export function listTools(panel: NotebookPanel, server: string): Promise<ServerTool[]> {
  return browse(panel, `list_tools(${JSON.stringify(server)})`);
}
