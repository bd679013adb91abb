import { Dialog } from '@jupyterlab/apputils';
import React from 'react';

/** Ask the user about a change whose host cannot ask them itself. */
export async function approve(
  { message, caller }: { message: string; caller: string },
  cancelled: AbortSignal,
): Promise<boolean> {
  const dialog = new Dialog({
    title: `${caller} asks to change your data`,
    body: <pre className="jp-mcp-text jp-mcp-question">{message}</pre>,
    buttons: [Dialog.cancelButton({ label: 'Decline' }), Dialog.warnButton({ label: 'Approve' })],
    defaultButton: 0, // an Enter that was meant for a cell must not approve
  });
  cancelled.addEventListener('abort', () => dialog.dispose());
  return (await dialog.launch()).button.accept;
}
