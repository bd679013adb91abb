/** Shows which notebooks still serve although no tab has them open, and offers to open them. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { PathExt, URLExt } from '@jupyterlab/coreutils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { ServerConnection } from '@jupyterlab/services';
import { IStatusBar } from '@jupyterlab/statusbar';
import { CommandRegistry } from '@lumino/commands';
import { Poll } from '@lumino/polling';
import { Menu, Widget } from '@lumino/widgets';

import { element } from './app/dom';

const POLLING = { interval: 5000, backoff: true, max: 300_000 };

export const closedNotebooks: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-mcp-magics:closed-notebooks',
  description: 'Shows the closed notebooks whose kernels still serve over MCP.',
  autoStart: true,
  optional: [IStatusBar],
  activate: (app: JupyterFrontEnd, statusBar: IStatusBar | null) => {
    const item = new ClosedNotebooksItem(app);
    if (statusBar) {
      statusBar.registerStatusItem(closedNotebooks.id, { item, align: 'left', rank: 11 });
    } else {
      app.shell.add(item, 'top', { rank: 10_001 }); // in Notebook 7, after the spacer
    }
    const poll = new Poll({
      factory: async () => item.list(await fetchPaths(app.serviceManager.serverSettings)),
      frequency: POLLING,
      standby: 'when-hidden',
    });
    app.shell.currentChanged?.connect(() => void poll.refresh());
    app.serviceManager.sessions.runningChanged.connect(() => void poll.refresh());
  },
};

async function fetchPaths(server: ServerConnection.ISettings): Promise<string[]> {
  const url = URLExt.join(server.baseUrl, 'jupyter-mcp/closed-notebooks');
  const response = await ServerConnection.makeRequest(url, {}, server);
  if (!response.ok) {
    throw await ServerConnection.ResponseError.create(response);
  }
  return ((await response.json()) as { paths: string[] }).paths;
}

class ClosedNotebooksItem extends Widget {
  private readonly button = document.createElement('button');
  private readonly label = new Text();
  private paths: string[] = [];

  constructor(private readonly app: JupyterFrontEnd) {
    super();
    this.id = 'jupyter-mcp-closed-notebooks';
    const light = element('span', { className: 'jp-mcp-light' });
    light.dataset.on = '';
    this.button.className = 'jp-mcp-closed';
    this.button.title = 'Hosts can call a notebook until you stop it or shut down its kernel.';
    this.button.ariaHasPopup = 'menu';
    this.button.onclick = () => this.openMenu();
    this.button.append(light, this.label);
    this.node.append(this.button);
    this.list([]);
  }

  list(paths: string[]): void {
    // The server does not yet know of a notebook that this page is still loading.
    const widgets = Array.from(this.app.shell.widgets('main'));
    const open = widgets.map(widget => widget instanceof NotebookPanel && widget.context.localPath);
    this.paths = paths.filter(path => !open.includes(path));
    const [first, second] = this.paths;
    this.button.hidden = !first;
    this.label.data = second
      ? `MCP: ${this.paths.length} closed notebooks still serve`
      : `MCP: ${PathExt.basename(first ?? '')} is closed and still serves`;
  }

  private openMenu(): void {
    const commands = new CommandRegistry();
    const menu = new Menu({ commands });
    for (const path of this.paths) {
      commands.addCommand(path, {
        label: `Open ${path}`,
        execute: () => this.app.commands.execute('docmanager:open', { path }),
      });
      menu.addItem({ command: path });
    }
    menu.addClass('jp-ThemedContainer');
    menu.aboutToClose.connect(() => this.button.focus());
    const { left, top, bottom } = this.button.getBoundingClientRect();
    menu.open(left, top > window.innerHeight / 2 ? top : bottom); // it opens upwards if it must
  }
}
