import { ServerConnection } from '@jupyterlab/services';
import { ReactWidget, SidePanel } from '@jupyterlab/ui-components';
import { AccordionPanel, Widget } from '@lumino/widgets';
import React, { ComponentType } from 'react';

import { ignoreRepeats } from './guard';
import { plugIcon } from './icon';
import { Tab } from './tab';
import { Calls } from './views/calls';
import { Changes } from './views/changes';
import { Disconnected } from './views/disconnected';
import { Hosts } from './views/hosts';
import { Served } from './views/served';
import { Servers } from './views/servers';

import '../style/panel.css';

type View = ComponentType<{ tab: Tab }>;

const SECTIONS: [title: string, view: View, open: boolean][] = [
  ['Served', Served, true],
  ['Calls', Calls, true],
  ['Changes', Changes, false],
  ['Hosts', Hosts, false],
  ['Connected servers', Servers, false],
];

/**
 * One section of the side panel. A hidden section renders nothing, so it sends no requests to the
 * kernel, and it loads fresh data when shown.
 */
class Section extends ReactWidget {
  constructor(
    title: string,
    private readonly view: View,
    private readonly current: () => Tab | undefined,
    private readonly server: ServerConnection.ISettings,
  ) {
    super();
    this.title.label = title;
    this.addClass('jp-mcp-section');
  }

  protected render() {
    const tab = this.current();
    if (!this.isVisible) {
      return <></>;
    }
    if (!tab?.connected) {
      return this.view === Served ? <Disconnected tab={tab} server={this.server} /> : <></>;
    }
    void tab.refreshStopped();
    return <this.view key={tab.panel.id} tab={tab} />;
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }
}

/** The side panel, which shows the current notebook's MCP state. */
export class McpPanel extends SidePanel {
  constructor(current: () => Tab | undefined, server: ServerConnection.ISettings) {
    super();
    this.id = 'jupyter-mcp-panel';
    this.title.icon = plugIcon;
    this.title.caption = 'MCP';
    this.addClass('jp-mcp-panel');
    ignoreRepeats(this.node);
    SECTIONS.forEach(([title, view]) => this.addWidget(new Section(title, view, current, server)));
    const accordion = this.content as AccordionPanel;
    // Without explicit sizes, a section that started collapsed would expand to zero height.
    const height = (section: Widget, index: number) => {
      if (section.isHidden) {
        return 0;
      }
      return index === 0 ? 3 : 2;
    };
    accordion.expansionToggled.connect(() => accordion.setRelativeSizes(this.widgets.map(height)));
    SECTIONS.forEach(([, , open], index) => {
      if (!open) {
        accordion.collapse(index);
      }
    });
  }

  protected onUpdateRequest(): void {
    this.widgets.filter(section => section.isVisible).forEach(section => section.update());
  }

  protected onActivateRequest(): void {
    (this.content as AccordionPanel).titles[0]?.focus();
  }
}
