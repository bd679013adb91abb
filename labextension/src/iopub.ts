import { Kernel, KernelMessage } from '@jupyterlab/services';

const PATIENCE_MS = 20;

/**
 * Wait until the kernel's IOPub messages reach this tab.
 *
 * After a restart that this tab did not make, Jupyter Server takes a moment to subscribe to the new
 * process. A cell that ran in that moment would lose its outputs, and would never be seen to end.
 * So send a harmless request until one brings its `idle` message as well as its reply.
 */
export async function waitForIOPub(kernel: Kernel.IKernelConnection): Promise<void> {
  const completions: Promise<boolean>[] = [];
  for (;;) {
    const request = KernelMessage.createMessage({
      msgType: 'kernel_info_request',
      channel: 'shell',
      session: kernel.clientId,
      content: {},
    });
    const future = kernel.sendShellMessage(request, true);
    completions.push(future.done.then(() => true));
    const onlyReplied = new Promise<boolean>(resolve => {
      future.onReply = () => void setTimeout(() => resolve(false), PATIENCE_MS);
    });
    if (await Promise.race([...completions, onlyReplied])) {
      return;
    }
  }
}
