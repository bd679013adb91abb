/**
 * Finds the functions in a notebook's cells, and serves the one that the user picks in the panel.
 *
 * The choice is written into the notebook as a `%mcp serve` or `%mcp add` line, so that the user can
 * see and edit it, and Restart and Run All repeats it.
 */

import { Cell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { UUID } from '@lumino/coreutils';

import { editCell, runCells } from './cells';
import { serveInKernel } from './kernel';
import { Span } from './protocol';
import { Tab } from './tab';

/** A top-level `def` of a public function, with its name and its signature. */
const DEFINITION =
  /^(?:async +)?def +(\p{XIDS}\p{XIDC}*)(?=(\([^]{0,500}?\)(?: *->[^:\n]*)?) *:|)/gmu;
/** A top-level line that serves functions, as far as the end of its list of names. */
const SERVING_LINE = /^%mcp +(?:serve|add)\b((?:[ ,]+[\p{XIDC}.*]+)*)/gmu;
const SETS_OPTIONS = /^\s*%mcp +serve\b|\bserve\(/m;

/** A match in the source of the code cell at `index`. */
interface Found {
  cell: Cell;
  index: number;
  match: RegExpExecArray;
}

function sourceOf(cell: Cell): string {
  return cell.model.type === 'code' ? cell.model.sharedModel.getSource() : '';
}

function findAll(panel: NotebookPanel, pattern: RegExp): Found[] {
  return panel.content.widgets.flatMap((cell, index) =>
    Array.from(sourceOf(cell).matchAll(pattern), match => ({ cell, index, match })),
  );
}

/** Map the name of each function in the cells to its signature. This does not ask the kernel. */
export function listFunctions(panel: NotebookPanel): Map<string, string> {
  const matches = findAll(panel, DEFINITION).map(({ match }) => match);
  return new Map(
    matches.map(([, name, signature = '']) => [name!, signature.replace(/\n\s*/g, ' ')]),
  );
}

/** Serve a function now, and make sure that a line of the notebook names it. */
export async function serveFunction(tab: Tab, name: string): Promise<void> {
  const wasServing = !!tab.state;
  // The kernel goes first, so that a function that it refuses leaves the notebook unchanged.
  const { hasMagics } = await serveInKernel(tab.panel, name);
  try {
    await writeLine(tab.panel, name, wasServing, hasMagics);
  } catch (error) {
    const outcome = `${name} is served until the kernel restarts, but no cell says so.`;
    throw new Error(`${outcome} ${(error as Error).message}`, { cause: error });
  }
}

async function writeLine(
  panel: NotebookPanel,
  name: string,
  wasServing: boolean,
  hasMagics: boolean,
): Promise<void> {
  const definitions = findAll(panel, DEFINITION);
  const definition = definitions.filter(({ match }) => match[1] === name).at(-1);
  if (!definition) {
    throw new Error('Its definition has been deleted.');
  }
  const lines = findAll(panel, SERVING_LINE);
  if (lines.some(({ match }) => match[1]!.split(/[ ,]+/).includes(name))) {
    return;
  }
  const line = lines.find(line => isBelow(line, definition) && isEditable(line.cell));
  if (line) {
    // The cell is not run: it may hold other code, or options that the user never ran.
    return appendName(panel, line, name);
  }
  // A second `%mcp serve` would replace the options of the first.
  const hasOptions =
    wasServing || panel.content.widgets.some(cell => SETS_OPTIONS.test(sourceOf(cell)));
  const loading = hasMagics ? '' : '%load_ext jupyter_mcp\n';
  const source = `${loading}%mcp ${hasOptions ? 'add' : 'serve'} ${name}`;
  // Below the last function, one line can take every later choice.
  return insertAndRun(panel, definitions.at(-1)!.index + 1, source);
}

function isBelow(one: Found, other: Found): boolean {
  return (one.index - other.index || one.match.index - other.match.index) > 0;
}

function isEditable(cell: Cell): boolean {
  return cell.model.getMetadata('editable') !== false;
}

function appendName(panel: NotebookPanel, { cell, index, match }: Found, name: string): void {
  const end = match.index + match[0].length;
  const expected = { cell_type: 'code', source: match.input };
  const source = `${match.input.slice(0, end)} ${name}${match.input.slice(end)}`;
  const spans: Span[] = [[end, end, ` ${name}`]];
  editCell(panel, { action: 'write', id: cell.model.id, ...expected, source, spans, expected });
  void panel.content.scrollToItem(index);
}

async function insertAndRun(panel: NotebookPanel, index: number, source: string): Promise<void> {
  const id = UUID.uuid4();
  const before = panel.content.widgets[index]?.model.id ?? null;
  editCell(panel, { action: 'insert', id, cell_type: 'code', source, before });
  // The function is served already, so a run that is cancelled loses only the status card.
  await runCells(panel, { ids: [id] }, new AbortController().signal).catch(() => undefined);
  void panel.content.scrollToItem(index);
}
