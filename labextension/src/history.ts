/**
 * Preserves a cell's Undo history when a host moves the cell, deletes it or changes its type.
 *
 * The shared model recreates a cell when it moves, and again when the move is undone, and a new
 * cell has no history. So the history is read just before the cell is removed, and replayed when
 * the cell comes back.
 */

import type { YCellType, YCodeCell, YNotebook } from '@jupyter/ydoc';
import { CodeCellModel, ICellModel } from '@jupyterlab/cells';
import { INotebookModel } from '@jupyterlab/notebook';

import { Span } from './protocol';

const MAX_STEPS = 50; // each step is drawn three times, which blocks the tab

type Results = Pick<YCodeCell, 'outputs' | 'execution_count'>;

/** A cell's state before one Undo step. `results` is present only if the step changed them. */
interface Snapshot {
  source: string;
  results?: Results;
}

interface UndoHistory {
  /** Newest first. */
  steps: Snapshot[];
  /** Whether the cell was marked as changed since its last run. */
  dirty: boolean;
}

/** For each notebook, the histories of removed cells, by the `key` that each had when removed. */
const savedHistories = new WeakMap<INotebookModel, Map<string, UndoHistory>>();

/** Make `change` one Undo step, separate from anything typed just before or after it. */
export function undoStep(model: YNotebook | YCellType, change: () => void): void {
  model.undoManager?.stopCapturing();
  model.transact(change);
  model.undoManager?.stopCapturing();
}

/** Set a cell's source by replacing only the span from the first difference to the last. */
function rewrite(cell: YCellType, source: string): void {
  const [old, now] = [Array.from(cell.source), Array.from(source)]; // never half a surrogate pair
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
  const text = now.slice(head, now.length - tail).join('');
  cell.updateSource(offset(head), offset(old.length - tail), text);
}

/** Replace only these spans, so that a cursor or a selection between them stays where it is. */
export function patch(cell: YCellType, spans: Span[]): void {
  for (const span of [...spans].reverse()) {
    cell.updateSource(...span);
  }
}

/**
 * Return false if the source has CRLF line endings. The editor counts CRLF as one character and the
 * model as two, so a partial replacement would appear in the wrong place.
 */
export function canRewrite({ source }: { source: string }): boolean {
  return !source.includes('\r\n');
}

/** Save a cell's Undo history. Call this just before the cell is removed from `notebook`. */
export function saveUndoHistory(notebook: INotebookModel, model: ICellModel): void {
  const cell = model.sharedModel as YCellType;
  const undoManager = cell.undoManager;
  // A JupyterLab setting makes Undo notebook-wide, and then removing a cell loses no history.
  if (!undoManager || undoManager === cell.notebook?.undoManager || !canRewrite(cell)) {
    return;
  }
  const dirty = model instanceof CodeCellModel && model.isDirty;
  const steps: Snapshot[] = [];
  while (steps.length < MAX_STEPS) {
    const outputs = countOutputs(cell);
    if (!undoManager.undo()) {
      break;
    }
    const snapshot: Snapshot = { source: cell.source };
    if (outputs !== countOutputs(cell)) {
      snapshot.results = resultsOf(cell);
    }
    steps.push(snapshot);
  }
  steps.forEach(() => undoManager.redo());
  if (steps.every(canRewrite)) {
    historiesOf(notebook).set(key(model), { steps, dirty });
  }
}

/** Return a notebook's saved histories. On first use, start watching for cells that come back. */
function historiesOf(notebook: INotebookModel): Map<string, UndoHistory> {
  const known = savedHistories.get(notebook) ?? new Map<string, UndoHistory>();
  if (!savedHistories.has(notebook)) {
    savedHistories.set(notebook, known);
    notebook.cells.changed.connect((_, { newValues }) => {
      for (const model of newValues) {
        const history = known.get(key(model));
        if (history) {
          // Replay later: inside the transaction that inserts the cell, all steps would merge.
          queueMicrotask(() => {
            if (!model.isDisposed) {
              replay(model, history);
            }
          });
        }
      }
    });
  }
  return known;
}

/** Rebuild a cell's Undo history by applying each saved state in turn, oldest first. */
function replay(model: ICellModel, { steps, dirty }: UndoHistory): void {
  const cell = model.sharedModel as YCellType;
  const states = [{ source: cell.source, results: resultsOf(cell) }];
  for (const before of steps) {
    states.unshift({ ...states[0]!, ...before });
  }
  states.forEach(({ source, results }, index) => {
    undoStep(cell, () => {
      rewrite(cell, source);
      if (results !== states.at(index - 1)!.results) {
        Object.assign(cell, results);
      }
    });
    if (index === 0) {
      cell.clearUndoHistory(); // going back to the oldest state must not be an Undo step
    }
  });
  if (model instanceof CodeCellModel) {
    model.isDirty = dirty;
  }
}

function key({ id, type, sharedModel }: ICellModel): string {
  return `${id} ${type} ${sharedModel.getSource()}`;
}

function countOutputs(cell: YCellType): number {
  return cell.cell_type === 'code' ? cell.youtputs.length : 0;
}

function resultsOf(cell: YCellType): Results | undefined {
  return cell.cell_type === 'code'
    ? { outputs: cell.outputs, execution_count: cell.execution_count }
    : undefined;
}
