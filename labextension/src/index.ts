/** The extension's plugins. The main one has the side panel and its commands. */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { EditorExtensionRegistry, IEditorExtensionRegistry } from '@jupyterlab/codemirror';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';
import { Signal } from '@lumino/signaling';

import { announceBatches } from './batches';
import { keepCardsCurrent } from './cards';
import { closedNotebooks } from './closed';
import { callHighlighting } from './highlighting';
import { startServing } from './kernel';
import { keepMarked } from './marks';
import { McpPanel } from './panel';
import { StatusItem } from './status';
import { Tab } from './tab';
import { attempt } from './views/controls';

const SHOW_PANEL = 'jupyter-mcp:show-panel';

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-mcp-magics:plugin',
  description: 'The MCP side panel, and the way for hosts to work on open notebooks.',
  autoStart: true,
  requires: [INotebookTracker, ISettingRegistry],
  optional: [ICommandPalette, IStatusBar, ILayoutRestorer],
  activate: async (
    app: JupyterFrontEnd,
    notebooks: INotebookTracker,
    registry: ISettingRegistry,
    palette: ICommandPalette | null,
    statusBar: IStatusBar | null,
    restorer: ILayoutRestorer | null,
  ) => {
    const tabs = new WeakMap<NotebookPanel, Tab>();
    const current = () => (notebooks.currentWidget ? tabs.get(notebooks.currentWidget) : undefined);

    const panel = new McpPanel(current, app.serviceManager.serverSettings);
    app.shell.add(panel, 'right', { rank: 300 });
    restorer?.add(panel, panel.id);

    const status = new StatusItem(current, () => void app.commands.execute(SHOW_PANEL));
    const activeStateChanged = new Signal<object, void>(status);
    statusBar?.registerStatusItem(plugin.id, {
      item: status,
      align: 'left',
      rank: 10,
      isActive: () => !!current()?.state,
      activeStateChanged,
    });

    for (const command of addCommands(app, panel, current)) {
      palette?.addItem({ command, category: 'MCP' });
    }

    const redraw = () => {
      panel.update();
      status.update();
      activeStateChanged.emit();
    };
    const settings = await registry.load(plugin.id);

    const attachTab = (notebook: NotebookPanel) => {
      const tab = new Tab(notebook, settings, app.serviceManager.serverSettings);
      tabs.set(notebook, tab);
      tab.changed.connect(() => {
        if (tab === current()) {
          redraw();
        }
      });
      keepMarked(tab);
      keepCardsCurrent(tab);
      announceBatches(tab);
    };
    notebooks.forEach(attachTab);
    notebooks.widgetAdded.connect((_, notebook) => attachTab(notebook));
    notebooks.currentChanged.connect(redraw);
  },
};

function addCommands(app: JupyterFrontEnd, panel: McpPanel, current: () => Tab | undefined) {
  const commands: string[] = [];
  const add = (
    id: string,
    label: string,
    isEnabled: (tab: Tab) => unknown,
    run: (tab: Tab) => unknown,
  ) => {
    commands.push(id);
    app.commands.addCommand(id, {
      label,
      isEnabled: () => {
        const tab = current();
        return !!tab && !!isEnabled(tab);
      },
      execute: () => attempt(`${label} failed`, () => run(current()!)),
    });
  };
  const unfinished = (tab: Tab) => tab.state?.calls.filter(call => call.seconds === null) ?? [];

  app.commands.addCommand(SHOW_PANEL, {
    label: 'Show MCP Panel',
    execute: () => {
      app.shell.activateById(panel.id);
      panel.activate();
    },
  });
  add(
    'jupyter-mcp:start',
    'Start Serving over MCP',
    tab => tab.connected && !tab.state,
    tab => startServing(tab.panel),
  );
  add(
    'jupyter-mcp:stop',
    'Stop Serving over MCP',
    tab => tab.state,
    tab => tab.request('panel/stop', {}),
  );
  add(
    'jupyter-mcp:cancel',
    'Cancel MCP Calls',
    tab => unfinished(tab).length,
    tab => Promise.all(unfinished(tab).map(({ ref }) => tab.request('panel/cancel', { ref }))),
  );
  return [SHOW_PANEL, ...commands];
}

const highlighting: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-mcp-magics:highlighting',
  description: 'Highlights the body of %%mcp_call cells.',
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  activate: (_, extensions: IEditorExtensionRegistry) =>
    extensions.addExtension({
      name: highlighting.id,
      factory: ({ inline, model }) =>
        inline
          ? EditorExtensionRegistry.createImmutableExtension(
              callHighlighting(model.sharedModel.getSource()),
            )
          : null,
    }),
};

export default [plugin, highlighting, closedNotebooks];
