/**
 * A host's work on the open notebook. It goes through the shared model, so it shows at once, is on
 * the undo stack, and reaches collaborators. It never moves the user's cursor or changes the mode,
 * which would turn what they type next into commands.
 */

import type { YCodeCell, YNotebook } from '@jupyter/ydoc';
import { Cell, CodeCell, ICellModel, isCodeCellModel, MarkdownCell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { Refusal } from './channel';
import { Edit } from './protocol';

const NEEDS: Partial<Record<Edit['action'], string[]>> = {
  write: ['editable'],
  delete: ['editable', 'deletable'],
};

const flashes = new WeakMap<Cell, number>();

interface Selection {
  ids: string[] | null;
  outputs: boolean;
}

/** Cells in the shape of nbformat. Without `outputs`, only the kind of each output is given. */
export function readCells(panel: NotebookPanel, { ids, outputs }: Selection): object[] {
  const cells = ids?.map(id => find(panel, id)) ?? panel.content.widgets;
  return cells.map(({ model }) => ({
    id: model.id,
    cell_type: model.type,
    source: model.sharedModel.getSource(),
    ...results(model, outputs),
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

/** Check and change in one step, so that no keystroke falls between the two. */
export function editCell(panel: NotebookPanel, edit: Edit): void {
  if (panel.context.contentsModel?.writable === false) {
    throw new Refusal('FORBIDDEN', 'This notebook is read-only.');
  }
  const notebook = panel.context.model.sharedModel as YNotebook;
  const cells = panel.content.widgets;
  const place = (id: string | null) => (id ? cells.indexOf(find(panel, id)) : cells.length);

  if (edit.action === 'insert') {
    const { id, cell_type, source } = edit;
    const index = place(edit.before);
    const metadata = cell_type === 'code' ? { trusted: true } : {};
    step(notebook, () => notebook.insertCell(index, { id, cell_type, source, metadata }));
    return flash(find(panel, id));
  }

  const cell = find(panel, edit.id);
  const index = cells.indexOf(cell);
  const shared = cell.model.sharedModel as YCodeCell;
  const { cell_type, source } = edit.expected;
  if (cell.model.type !== cell_type || shared.getSource() !== source) {
    const message = `Cell ${edit.id} is not at that version, so nothing was done. Read it again.`;
    throw new Refusal('STALE_CELL', message);
  }
  for (const right of NEEDS[edit.action] ?? []) {
    if (shared.getMetadata(right) === false) {
      throw new Refusal('FORBIDDEN', `The user has marked cell ${edit.id} as not ${right}.`);
    }
  }

  if (shared.executionState === 'running') {
    checkNoPrompt(panel);
  }

  if (edit.action === 'clear') {
    step(shared, () => {
      shared.setOutputs([]);
      shared.execution_count = null;
    });
  } else if (edit.action === 'write' && edit.cell_type === cell_type && !source.includes('\r\n')) {
    // An editor counts CRLF as one character, so it would show the change in another place.
    step(shared, () => shared.updateSource(...difference(source, edit.source)));
  } else if (cell.editor?.hasFocus() && document.hasFocus()) {
    // The rest take the cell's editor away, and its way to the outputs that are still to come.
    throw new Refusal('BUSY', `The user is typing in cell ${edit.id}. Try again later.`);
  } else if (edit.action === 'delete') {
    const only = cells.length === 1;
    return step(notebook, () => {
      notebook.deleteCell(index);
      if (only) {
        // The notebook would add one itself, again after each Undo, which could never get past it.
        notebook.insertCell(0, { cell_type: 'code', metadata: { trusted: true } });
      }
    });
  } else if (shared.executionState === 'running' && isBusy(panel)) {
    throw new Refusal('BUSY', `Cell ${edit.id} is running. Try again when it has ended.`);
  } else if (edit.action === 'write') {
    const { id, cell_type, source } = edit;
    const kept = cell_type === cell.model.type ? shared.toJSON() : {};
    const metadata = shared.getMetadata();
    remake(panel, cell, () => {
      notebook.deleteCell(index);
      notebook.insertCell(index, { ...kept, id, cell_type, source, metadata });
    });
  } else if (edit.action === 'move') {
    const to = place(edit.before);
    remake(panel, cell, () => notebook.moveCell(index, to > index ? to - 1 : to));
  }
  flash(find(panel, edit.id));
}

/** Run cells in order until one fails, and give those that ran. */
export async function runCells(
  panel: NotebookPanel,
  { ids }: { ids: string[] },
  cancelled: AbortSignal,
): Promise<object[]> {
  ids.forEach(id => find(panel, id));
  const ran = [];
  for (const id of ids) {
    cancelled.throwIfAborted();
    const cell = find(panel, id);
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
  // The prompt of `input()` takes the focus, and with it the rest of what the user is typing.
  const prompted = (_: unknown, { node }: Widget) => {
    node.querySelector('input')!.focus = () => undefined;
  };
  cell.outputArea.inputRequested.connect(prompted);
  const reply = await CodeCell.execute(cell, panel.sessionContext)
    .catch(() => {
      const causes = 'it was run again, moved or deleted, or the kernel restarted';
      throw new Refusal('CANCELLED', `Cell ${id} may have run, but its result is lost: ${causes}.`);
    })
    .finally(() => cell.isDisposed || cell.outputArea.inputRequested.disconnect(prompted));
  const status = reply?.content.status ?? 'ok'; // an empty cell gets no reply
  if (status !== 'ok' && status !== 'error') {
    throw new Refusal('CANCELLED', `Cell ${id} did not run: a cell queued before it failed.`);
  }
  return status === 'ok';
}

/** With its prompt taken away, a cell would wait for ever, and what was typed there be lost. */
function checkNoPrompt(panel: NotebookPanel): void {
  if (panel.sessionContext.pendingInput) {
    throw new Refusal('BUSY', 'A cell is waiting for input from the user. Try again later.');
  }
}

function isBusy(panel: NotebookPanel): boolean {
  return panel.sessionContext.session?.kernel?.status === 'busy';
}

/** A step that makes `cell` anew. If it was selected it stays so, or keys would act on another. */
function remake(panel: NotebookPanel, cell: Cell, change: () => void): void {
  const { id } = cell.model;
  const active = panel.content.activeCell === cell;
  const focused = cell.node.contains(document.activeElement);
  step(panel.context.model.sharedModel as YNotebook, change);
  if (active) {
    panel.content.activeCellIndex = panel.content.widgets.indexOf(find(panel, id));
  }
  if (focused) {
    panel.content.activate();
  }
}

function find(panel: NotebookPanel, id: string): Cell {
  const cell = panel.content.widgets.find(cell => cell.model.id === id);
  if (!cell) {
    throw new Refusal('NO_SUCH_CELL', `No cell has the id ${id}. read_notebook lists the ids.`);
  }
  return cell;
}

/** Make `change` one step of Undo, apart from whatever was typed just before or after it. */
function step(model: YNotebook | YCodeCell, change: () => void): void {
  model.undoManager?.stopCapturing();
  model.transact(change);
  model.undoManager?.stopCapturing();
}

/** The smallest span to replace, which leaves a cursor outside it where it is. */
function difference(before: string, after: string): [start: number, end: number, text: string] {
  const [old, now] = [Array.from(before), Array.from(after)]; // never half of a surrogate pair
  const shorter = Math.min(old.length, now.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === now[head]) {
    head++;
  }
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) {
    tail++;
  }
  const offset = (points: number) => old.slice(0, points).join('').length;
  return [offset(head), offset(old.length - tail), now.slice(head, now.length - tail).join('')];
}

/** Draw the eye to a change, once they pause: an animation would slow the edits that follow. */
function flash(cell: Cell): void {
  window.clearTimeout(flashes.get(cell));
  const animate = () => cell.node.animate({ opacity: [0.2, 1] }, 500);
  flashes.set(cell, window.setTimeout(animate, 100));
}
