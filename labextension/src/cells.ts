/**
 * Reads, edits and runs the cells of an open notebook for a host.
 *
 * Edits go through the shared model, so they show at once, can be undone, and reach collaborators.
 * They never move the user's cursor or leave edit mode, which would turn the user's next keystrokes
 * into commands.
 */

import type { YCellType, YCodeCell, YNotebook } from '@jupyter/ydoc';
import { Cell, CodeCell, ICellModel, isCodeCellModel, MarkdownCell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { Refusal } from './channel';
import { canRewrite, saveUndoHistory, patch, undoStep } from './history';
import { CellChange, Edit } from './protocol';
import { markChanged } from './unseen';

/** The outputs of cells that began to run before this tab had the notebook open. */
interface Results {
  action: 'results';
  cells: ({ id: string } & Pick<YCodeCell, 'outputs' | 'execution_count'>)[];
  /** When the outputs were written to the notebook's file, if they were. */
  saved?: string;
}

/** For each action, the cell metadata that forbids the action when set to false. */
const REQUIRED_METADATA: Partial<Record<Edit['action'], string[]>> = {
  write: ['editable'],
  delete: ['editable', 'deletable'],
};

interface Selection {
  ids: string[] | null;
  outputs: boolean;
}

/** Return cells in nbformat's shape. Unless `outputs` is set, an output has only its type. */
export function readCells(panel: NotebookPanel, { ids, outputs }: Selection): object[] {
  const cells = ids?.map(id => findCell(panel, id)) ?? panel.content.widgets;
  return cells.map(cell => ({
    id: cell.model.id,
    cell_type: cell.model.type,
    source: cell.model.sharedModel.getSource(),
    selected: panel.content.isSelectedOrActive(cell),
    ...results(cell.model, outputs),
  }));
}

function results(model: ICellModel, whole: boolean): object {
  if (!isCodeCellModel(model)) {
    return {};
  }
  const { outputs, executionCount } = model;
  const kind = (_: unknown, index: number) => ({ output_type: outputs.get(index).type });
  return {
    execution_count: executionCount,
    outputs: whole ? outputs.toJSON() : Array.from({ length: outputs.length }, kind),
  };
}

/**
 * Check and apply an edit synchronously, so that no keystroke can fall between the two steps. Call
 * `done` to answer the host before the edit has been drawn.
 */
export function editCell(panel: NotebookPanel, edit: Edit | Results, done = () => {}): void {
  if (edit.action === 'results') {
    return showResults(panel, edit);
  }
  if (panel.context.contentsModel?.writable === false) {
    throw new Refusal('FORBIDDEN', 'This notebook is read-only.');
  }
  if (edit.action === 'insert') {
    const { id, cell_type, source } = edit;
    const notebook = sharedNotebook(panel);
    const index = indexBefore(panel, edit.before);
    const metadata = cell_type === 'code' ? { trusted: true } : {};
    undoStep(notebook, () => notebook.insertCell(index, { id, cell_type, source, metadata }));
    return markChanged(panel, findCell(panel, id));
  }
  const cell = checkedCell(panel, edit);
  const index = panel.content.widgets.indexOf(cell);
  changeCell(panel, cell, edit, done);
  const cells = panel.content.widgets;
  // A deletion is marked on the cell that is now in the deleted cell's place.
  const deleted = edit.action === 'delete';
  markChanged(panel, deleted ? (cells[index] ?? cells.at(-1)!) : findCell(panel, edit.id));
}

/**
 * Show the outputs of a run that began without a tab, unless the file already had them when loaded.
 */
function showResults(panel: NotebookPanel, { cells, saved }: Results): void {
  const loaded = panel.context.contentsModel?.last_modified;
  if (saved && loaded && Date.parse(loaded) >= Date.parse(saved)) {
    return;
  }
  for (const { id, outputs, execution_count } of cells) {
    const cell = panel.content.widgets.find(cell => cell.model.id === id);
    // A cell that the user has queued since will get newer outputs.
    if (cell instanceof CodeCell && !isRunning(cell)) {
      const shared = cell.model.sharedModel as YCodeCell;
      undoStep(shared, () => Object.assign(shared, { outputs: [] }));
      cell.model.trusted = !saved || cell.model.trusted; // outputs from a file are not trusted
      undoStep(shared, () => Object.assign(shared, { outputs, execution_count }));
    }
  }
}

/** Return the cell to change. Refuse if it differs from what the host read, or is locked. */
function checkedCell(panel: NotebookPanel, { id, action, expected }: CellChange): Cell {
  const cell = findCell(panel, id);
  const shared = cell.model.sharedModel;
  if (cell.model.type !== expected.cell_type || shared.getSource() !== expected.source) {
    const message = `Cell ${id} is not at that version, so nothing was done. Read it again.`;
    throw new Refusal('STALE_CELL', message);
  }
  for (const right of REQUIRED_METADATA[action] ?? []) {
    if (shared.getMetadata(right) === false) {
      throw new Refusal('FORBIDDEN', `The user has marked cell ${id} as not ${right}.`);
    }
  }
  if (isRunning(cell)) {
    checkNoPrompt(panel);
  }
  return cell;
}

function changeCell(panel: NotebookPanel, cell: Cell, change: CellChange, done: () => void): void {
  const notebook = sharedNotebook(panel);
  const shared = cell.model.sharedModel as YCellType;
  const index = panel.content.widgets.indexOf(cell);
  const sameType = change.action === 'write' && change.cell_type === shared.cell_type;

  if (change.action === 'clear') {
    undoStep(shared, () => Object.assign(shared, { outputs: [], execution_count: null }));
  } else if (sameType && canRewrite(shared)) {
    undoStep(shared, () => {
      patch(shared, change.spans);
      done(); // the model has changed, so the host need not wait for the editor to redraw
    });
  } else if (cell.editor?.hasFocus() && document.hasFocus()) {
    // The remaining actions delete or recreate the cell, which destroys its editor and disconnects
    // it from any outputs that are still to come.
    throw new Refusal('BUSY', `The user is typing in cell ${change.id}. Try again later.`);
  } else if (change.action === 'delete') {
    const only = notebook.cells.length === 1;
    saveUndoHistory(panel.context.model, cell.model);
    undoStep(notebook, () => {
      notebook.deleteCell(index);
      if (only) {
        // JupyterLab adds a cell to an empty notebook as a separate step, and would do so again
        // after each Undo. Adding the cell in this step lets Undo restore the deleted cell.
        notebook.insertCell(0, { cell_type: 'code', metadata: { trusted: true } });
      }
    });
  } else if (isRunning(cell) && panel.sessionContext.session?.kernel?.status === 'busy') {
    throw new Refusal('BUSY', `Cell ${change.id} is running. Try again when it has ended.`);
  } else if (change.action === 'write') {
    const { id, cell_type, source } = change;
    const kept = sameType ? shared.toJSON() : keptFields(shared, cell_type);
    recreateCell(panel, cell, () => {
      notebook.deleteCell(index);
      notebook.insertCell(index, { ...kept, id, cell_type, source });
    });
  } else if (change.action === 'move') {
    const to = indexBefore(panel, change.before);
    recreateCell(panel, cell, () => notebook.moveCell(index, to > index ? to - 1 : to));
  }
}

/** Return the fields that a cell keeps when its type changes. */
function keptFields(cell: YCellType, type: string): object {
  const attachments = cell.cell_type === 'code' ? undefined : cell.getAttachments();
  if (type === 'code' && Object.keys(attachments ?? {}).length) {
    const message = `Cell ${cell.id} has attachments, which a code cell cannot hold.`;
    throw new Refusal('INVALID_ARGUMENTS', `${message} Insert a new cell for the code.`);
  }
  return { metadata: cell.getMetadata(), attachments };
}

/** Run cells in order until one fails, and return the cells that ran, with their outputs. */
export async function runCells(
  panel: NotebookPanel,
  { ids }: { ids: string[] },
  cancelled: AbortSignal,
): Promise<object[]> {
  ids.forEach(id => findCell(panel, id)); // refuse an unknown id before running any cell
  const ran = [];
  for (const id of ids) {
    cancelled.throwIfAborted();
    const cell = findCell(panel, id);
    if (cell instanceof MarkdownCell && !cell.editor?.hasFocus()) {
      cell.rendered = true;
    }
    const succeeded = !(cell instanceof CodeCell) || (await execute(panel, cell));
    ran.push(...readCells(panel, { ids: [id], outputs: true }));
    if (!succeeded) {
      break;
    }
  }
  return ran;
}

async function execute(panel: NotebookPanel, cell: CodeCell): Promise<boolean> {
  checkNoPrompt(panel);
  const { id } = cell.model;
  // The prompt of `input()` would take the focus, and so capture what the user is typing.
  const prompted = (_: unknown, { node }: Widget) => {
    node.querySelector('input')!.focus = () => undefined;
  };
  cell.outputArea.inputRequested.connect(prompted);
  const reply = await CodeCell.execute(cell, panel.sessionContext)
    .catch(() => {
      const causes = 'it was run again, moved or deleted, or the kernel restarted';
      throw new Refusal('CANCELLED', `Cell ${id} may have run, but its result is lost: ${causes}.`);
    })
    .finally(() => {
      if (!cell.isDisposed) {
        cell.outputArea.inputRequested.disconnect(prompted);
      }
    });
  const status = reply?.content.status ?? 'ok'; // an empty cell gets no reply
  if (status !== 'ok' && status !== 'error') {
    throw new Refusal('CANCELLED', `Cell ${id} did not run: a cell queued before it failed.`);
  }
  return status === 'ok';
}

/**
 * Refuse while a cell waits for `input()`. Running or editing that cell would remove its prompt, so
 * the kernel would wait forever and the user's typed answer would be lost.
 */
function checkNoPrompt(panel: NotebookPanel): void {
  if (panel.sessionContext.pendingInput) {
    throw new Refusal('BUSY', 'A cell is waiting for input from the user. Try again later.');
  }
}

function isRunning({ model }: Cell): boolean {
  return isCodeCellModel(model) && model.executionState === 'running';
}

/**
 * Apply a change that replaces the cell's widget, as one Undo step. An active cell stays active,
 * because the user's next keys would otherwise act on another cell.
 */
function recreateCell(panel: NotebookPanel, cell: Cell, change: () => void): void {
  const { id } = cell.model;
  const active = panel.content.activeCell === cell;
  const focused = cell.node.contains(document.activeElement);
  saveUndoHistory(panel.context.model, cell.model);
  undoStep(sharedNotebook(panel), change);
  if (active) {
    panel.content.activeCellIndex = panel.content.widgets.indexOf(findCell(panel, id));
  }
  if (focused) {
    panel.content.activate();
  }
}

function sharedNotebook(panel: NotebookPanel): YNotebook {
  return panel.context.model.sharedModel as YNotebook;
}

/** Return the index at which to insert before the cell `id`, or the end if `id` is null. */
function indexBefore(panel: NotebookPanel, id: string | null): number {
  const cells = panel.content.widgets;
  return id ? cells.indexOf(findCell(panel, id)) : cells.length;
}

function findCell(panel: NotebookPanel, id: string): Cell {
  const cell = panel.content.widgets.find(cell => cell.model.id === id);
  if (!cell) {
    throw new Refusal('NO_SUCH_CELL', `No cell has the id ${id}. read_notebook lists the ids.`);
  }
  return cell;
}
