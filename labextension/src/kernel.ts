/** What the user could type in a cell: it needs the main thread, or works while nothing is served. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { Activity } from './protocol';

export interface Server {
  name: string;
  description: string;
}

export interface ServerTool extends Server {
  parameters: { name: string; summary: string; description: string }[];
  cell: string;
}

type Evaluated = KernelMessage.IReplyErrorContent | { status: 'ok'; data: Record<string, unknown> };

const NOT_INSTALLED =
  "jupyter_mcp is not installed in this kernel's environment. " +
  'To get the command that installs it, run this in a terminal: jupyter mcp doctor';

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
    throw new Error(
      value.evalue === "No module named 'jupyter_mcp'" ? NOT_INSTALLED : value.evalue,
    );
  }
  return value.data['application/json'];
}

/** An expression for one of our modules, which binds no name in the user's namespace. */
function ours(module: string): string {
  return `__import__('importlib').import_module('jupyter_mcp.${module}')`;
}

export async function undoChange(panel: NotebookPanel, id: string): Promise<void> {
  await execute(panel, `${ours('api.sharing')}.current_sharing().undo(${JSON.stringify(id)})`);
}

/** Insert a change or the code of a `run_python` call as a cell. */
export async function keepEntry(panel: NotebookPanel, id: string): Promise<void> {
  await execute(panel, `${ours('api.panel')}.keep(${JSON.stringify(id)})`);
}

/** Have the kernel compare the shared tables with their history. It sends news of any difference. */
export async function checkChanges(panel: NotebookPanel): Promise<void> {
  await execute(panel, `${ours('api.sharing')}.current_sharing().history()`);
}

/** Serve under the options that the kernel last had. A cell's text may never have run. */
export async function startServing(panel: NotebookPanel): Promise<void> {
  await execute(panel, `${ours('api.serving')}.resume()`);
}

/** Serve one more function. `hasMagics` is false if a cell needs `%load_ext` before `%mcp`. */
export async function serveInKernel(panel: NotebookPanel, name: string) {
  const expression = `${ours('api.panel')}.serve_function(${JSON.stringify(name)})`;
  return (await execute(panel, '', expression)) as { hasMagics: boolean };
}

/** Evaluate `expression` if the kernel has loaded `module`, so that looking imports nothing. */
async function ifLoaded(panel: NotebookPanel, module: string, expression: string) {
  const info = await panel.sessionContext.session?.kernel?.info;
  if (info?.language_info.name !== 'python') {
    return undefined;
  }
  const loaded = `'jupyter_mcp.${module}' in __import__('sys').modules`;
  return execute(panel, '', `${expression} if ${loaded} else None`);
}

/** What a kernel that does not serve remembers. Null if it never used this package. */
export async function readStopped(panel: NotebookPanel, calls: number): Promise<Activity | null> {
  const expression = `${ours('api.panel')}.stopped_state(${calls})`;
  return ((await ifLoaded(panel, 'api.composition', expression)) ?? null) as Activity | null;
}

export async function readStoppedCall(panel: NotebookPanel, ref: string) {
  const expression = `${ours('api.panel')}.stopped_call(${JSON.stringify(ref)})`;
  return (await execute(panel, '', expression)) as Record<string, string>;
}

async function browse<T>(panel: NotebookPanel, call: string): Promise<T[]> {
  const expression = `${ours('tools.panel_servers')}.${call}`;
  return ((await ifLoaded(panel, 'client.registry', expression)) ?? []) as T[];
}

export function listServers(panel: NotebookPanel): Promise<Server[]> {
  return browse(panel, 'list_servers()');
}

export function listTools(panel: NotebookPanel, server: string): Promise<ServerTool[]> {
  return browse(panel, `list_tools(${JSON.stringify(server)})`);
}
