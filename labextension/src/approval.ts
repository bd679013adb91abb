import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

const PAUSE = 1500; // ms without a key, so that what is being typed does not answer the question

let lastKey = -Infinity;
document.addEventListener('keydown', event => (lastKey = event.timeStamp), true);

/** Ask the user about a change whose host cannot ask them itself. */
export async function approve(
  { message, caller }: { message: string; caller: string },
  cancelled: AbortSignal,
): Promise<boolean> {
  while (performance.now() < lastKey + PAUSE) {
    await new Promise(resolve => setTimeout(resolve, 100));
  }
  cancelled.throwIfAborted();
  const node = document.createElement('pre');
  node.className = 'jp-mcp-text jp-mcp-question';
  node.textContent = message;
  const dialog = new Dialog({
    title: `A host (${caller}) asks for your approval`,
    body: new Widget({ node }),
    buttons: [Dialog.cancelButton({ label: 'Decline' }), Dialog.warnButton({ label: 'Approve' })],
    defaultButton: 0,
  });
  cancelled.addEventListener('abort', () => dialog.dispose());
  return (await dialog.launch()).button.accept;
}
