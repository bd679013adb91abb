/**
 * Undo in a cell, kept through a host's move, deletion or change of type.
 *
 * The shared model makes a cell anew when it moves, and again when that is undone, and a new cell
 * has nothing to undo. So its past is read just before it goes, and replayed when it comes back.
 */

import type { YCellType, YCodeCell, YNotebook } from '@jupyter/ydoc';

const MOST_STEPS = 100; // each is drawn three times, while the tab waits

type Results = Pick<YCodeCell, 'outputs' | 'execution_count'>;

/** A cell before one step. It has `results` only if the step changed them. */
interface Before {
  source: string;
  results?: Results;
}

/** For each cell as it was when it went, its steps from the latest back. */
const pasts = new WeakMap<YNotebook, Map<string, Before[]>>();

/** Make `change` one step of Undo, apart from whatever was typed just before or after it. */
export function step(model: YNotebook | YCellType, change: () => void): void {
  model.undoManager?.stopCapturing();
  model.transact(change);
  model.undoManager?.stopCapturing();
}

/** Replace the smallest span, which leaves a cursor outside it where it is. */
export function rewrite(cell: YCellType, source: string): void {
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

/** An editor counts CRLF as one character, so it would show a change in another place. */
export function canRewrite({ source }: { source: string }): boolean {
  return !source.includes('\r\n');
}

/** Call this just before `cell` is taken out of `notebook`. */
export function keepPast(notebook: YNotebook, cell: YCellType): void {
  const undoing = cell.undoManager;
  if (!undoing?.canUndo() || undoing === notebook.undoManager || !canRewrite(cell)) {
    return;
  }
  const past: Before[] = [];
  while (past.length < MOST_STEPS) {
    const outputs = countOutputs(cell);
    if (!undoing.undo()) {
      break;
    }
    const results = outputs !== countOutputs(cell) && { results: resultsOf(cell) };
    past.push({ source: cell.source, ...results });
  }
  past.forEach(() => undoing.redo());
  if (past.every(canRewrite)) {
    pastsOf(notebook).set(key(cell), past);
  }
}

function pastsOf(notebook: YNotebook): Map<string, Before[]> {
  const known = pasts.get(notebook) ?? new Map<string, Before[]>();
  if (!pasts.has(notebook)) {
    pasts.set(notebook, known);
    notebook.changed.connect((_, { cellsChange = [] }) => {
      for (const cell of cellsChange.flatMap(change => (change.insert ?? []) as YCellType[])) {
        const past = known.get(key(cell));
        if (past) {
          // Within the transaction that brought it, the steps would merge into one.
          queueMicrotask(() => cell.isDisposed || replay(cell, past));
        }
      }
    });
  }
  return known;
}

function replay(cell: YCellType, past: Before[]): void {
  const states = [{ source: cell.source, results: resultsOf(cell) }];
  for (const before of past) {
    states.unshift({ ...states[0]!, ...before });
  }
  states.forEach(({ source, results }, index) => {
    step(cell, () => {
      rewrite(cell, source);
      if (results !== states.at(index - 1)!.results) {
        Object.assign(cell, results);
      }
    });
    if (index === 0) {
      cell.clearUndoHistory(); // the jump from the present to the oldest is no step
    }
  });
}

function key(cell: YCellType): string {
  return `${cell.id} ${cell.cell_type} ${cell.source}`;
}

function countOutputs(cell: YCellType): number {
  return cell.cell_type === 'code' ? cell.youtputs.length : 0;
}

function resultsOf(cell: YCellType): Results | undefined {
  return cell.cell_type === 'code'
    ? { outputs: cell.outputs, execution_count: cell.execution_count }
    : undefined;
}
