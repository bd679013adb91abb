/**
 * Marks each cell that a host has changed until the user has had it on screen. While a marked cell
 * is off screen, a button at the foot of the notebook leads to that cell.
 */

import { Cell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';

const MARK = 'jp-mcp-changed';
/** How long a mark stays on screen. An animation would slow down the host's next edit. */
const SHOWN_MS = 2000;

const trackers = new WeakMap<NotebookPanel, UnseenCells>();

export function markChanged(panel: NotebookPanel, cell: Cell): void {
  if (!trackers.has(panel)) {
    trackers.set(panel, new UnseenCells(panel));
  }
  trackers.get(panel)!.add(cell.node);
}

class UnseenCells {
  /** The marked cells that are on screen, each with the timer that will remove its mark. */
  private readonly onScreen = new Map<Element, number>();
  private readonly offScreen = new Set<Element>();
  private readonly observer = new IntersectionObserver(entries => this.sort(entries));
  private readonly button = document.createElement('button');

  constructor(private readonly panel: NotebookPanel) {
    this.button.className = 'jp-mcp-unseen';
    this.button.hidden = true;
    this.button.onmousedown = event => event.preventDefault(); // the cursor stays in its cell
    this.button.onclick = () => this.showFirst();
    panel.node.append(this.button);
    // The widget of a removed cell is still listed while this signal is being emitted.
    panel.context.model.cells.changed.connect(() => queueMicrotask(() => this.drawButton()));
    const restart = () => [...this.onScreen.keys()].forEach(node => this.add(node));
    document.addEventListener('visibilitychange', restart);
    panel.disposed.connect(() => {
      document.removeEventListener('visibilitychange', restart);
      this.observer.disconnect();
    });
  }

  /** Observing a node anew makes the browser report it at the next frame, if the page is shown. */
  add(node: Element): void {
    this.forget(node);
    node.classList.add(MARK);
    this.observer.observe(node);
  }

  private forget(node: Element): void {
    this.stopTimer(node);
    this.offScreen.delete(node);
    this.observer.unobserve(node);
    node.classList.remove(MARK);
  }

  private stopTimer(node: Element): void {
    window.clearTimeout(this.onScreen.get(node));
    this.onScreen.delete(node);
  }

  private sort(entries: IntersectionObserverEntry[]): void {
    for (const { target, isIntersecting } of entries) {
      this.stopTimer(target);
      if (isIntersecting) {
        this.offScreen.delete(target);
        const seen = () => this.forget(target);
        this.onScreen.set(target, window.setTimeout(seen, SHOWN_MS));
      } else {
        this.offScreen.add(target);
      }
    }
    this.drawButton();
  }

  private drawButton(): void {
    const present = new Set<Element>(this.panel.content.widgets.map(cell => cell.node));
    [...this.offScreen].filter(node => !present.has(node)).forEach(node => this.forget(node));
    const count = this.offScreen.size;
    this.button.hidden = !count;
    if (count) {
      this.button.textContent = `Show ${count} ${count === 1 ? 'cell' : 'cells'} changed by a host`;
    }
  }

  private showFirst(): void {
    const notebook = this.panel.content;
    const index = notebook.widgets.findIndex(cell => this.offScreen.has(cell.node));
    if (notebook.widgets[index]?.isHidden) {
      notebook.activeCellIndex = index; // which expands the collapsed headings above the cell
    }
    void notebook.scrollToItem(index, 'center');
  }
}
