/**
 * Tells a serving kernel which cells the tab is sending, so that calls wait for the whole of a Run
 * All, and not a moment longer. The kernel's side is jupyter_mcp/kernel/expected_cells.py.
 *
 * JupyterLab schedules and sends all the cells of one command in one synchronous loop, so a
 * microtask that is queued at the first cell runs after the last. Cells that are run in any other
 * way, such as by the server under jupyter-collaboration, are not announced.
 */

import { NotebookActions } from '@jupyterlab/notebook';
import { Kernel } from '@jupyterlab/services';

import { Tab } from './tab';

export function announceBatches(tab: Tab): void {
  const { panel } = tab;
  let watching = false;

  const watch = (kernel: Kernel.IKernelConnection) => {
    let last: string | null = null;
    const announce = () =>
      // If this fails, the kernel waits after each cell as it does for other front ends.
      void tab.request('panel/sending', { session: kernel.clientId, last }).catch(() => undefined);
    const record = (_: unknown, { msg: { header } }: Kernel.IAnyMessageArgs) => {
      if (header.msg_type === 'execute_request') {
        if (!last) {
          announce();
        }
        last = header.msg_id;
      }
    };

    watching = true;
    kernel.anyMessage.connect(record);
    queueMicrotask(() => {
      watching = false;
      kernel.anyMessage.disconnect(record);
      if (last) {
        announce();
      }
    });
  };

  NotebookActions.executionScheduled.connect((_, { notebook }) => {
    const kernel = panel.sessionContext.session?.kernel;
    if (notebook === panel.content && tab.state && kernel && !watching) {
      watch(kernel);
    }
  }, panel);
}
