/**
 * Keeps status cards true where Jupyter cannot. It updates an output by its display id, which it
 * forgets when the page is reloaded or the kernel restarts.
 */

import { isCodeCellModel } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { Tab } from './tab';

type Bundle = KernelMessage.IDisplayDataMsg['content']['data'];

export function keepCardsTrue(tab: Tab): void {
  const { panel } = tab;
  panel.sessionContext.iopubMessage.connect((_, message) => {
    if (KernelMessage.isDisplayDataMsg(message) || KernelMessage.isUpdateDisplayDataMsg(message)) {
      if (message.content.transient?.display_id?.startsWith('jupyter-mcp-')) {
        replaceCards(panel, message.content.data);
      }
    }
  }, panel);
  const mark = () => {
    const isKnown = tab.connected || !panel.sessionContext.session?.kernel;
    panel.toggleClass('jp-mcp-silent', isKnown && !tab.state);
  };
  tab.changed.connect(mark);
  panel.sessionContext.kernelChanged.connect(mark, panel);
}

function replaceCards(panel: NotebookPanel, data: Bundle): void {
  if (panel.context.model.collaborative) {
    return; // every tab would write its own copy, and the merged document would keep them all
  }
  for (const cell of panel.context.model.cells) {
    for (let index = 0; isCodeCellModel(cell) && index < cell.outputs.length; index++) {
      const html = cell.outputs.get(index).data['text/html'];
      if (isCard(html) && html !== data['text/html']) {
        cell.outputs.set(index, { output_type: 'display_data', data, metadata: {} });
      }
    }
  }
}

function isCard(html: unknown): boolean {
  return typeof html === 'string' && html.startsWith('<div class="jp-mcp-card ');
}
