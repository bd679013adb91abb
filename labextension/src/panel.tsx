import { ServerConnection } from '@jupyterlab/services';
import { ReactWidget, SidePanel } from '@jupyterlab/ui-components';
import { AccordionPanel } from '@lumino/widgets';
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

type View = ComponentType<{ tab: Tab; showHosts: () => void }>;

/** The open sections share the panel's height in proportion to their weights. */
const SECTIONS: [title: string, view: View, open: boolean, weight: number][] = [
  ['Served', Served, true, 5],
  ['Calls', Calls, true, 2],
  ['Changes', Changes, false, 2],
  ['Hosts', Hosts, false, 6],
  ['Connected servers', Servers, false, 5],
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
    private readonly showHosts: () => void,
  ) {
    super();
    this.title.label = title;
    this.addClass('jp-mcp-section');
    this.node.tabIndex = -1;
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
    return <this.view key={tab.panel.id} tab={tab} showHosts={this.showHosts} />;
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
  private height = 0;

  constructor(current: () => Tab | undefined, server: ServerConnection.ISettings) {
    super();
    this.id = 'jupyter-mcp-panel';
    this.title.icon = plugIcon;
    this.title.caption = 'MCP';
    this.addClass('jp-mcp-panel');
    ignoreRepeats(this.node);
    const accordion = this.content as AccordionPanel;
    const showHosts = () => {
      const index = SECTIONS.findIndex(([, view]) => view === Hosts);
      accordion.expand(index);
      this.widgets[index]!.node.focus();
    };
    for (const [title, view] of SECTIONS) {
      this.addWidget(new Section(title, view, current, server, showHosts));
    }
    accordion.expansionToggled.connect(() => this.shareHeight());
    SECTIONS.forEach(([, , open], index) => {
      if (!open) {
        accordion.collapse(index);
      }
    });
  }

  /** Lumino would leave a section that started collapsed with no height when it expands. */
  private shareHeight(): void {
    const sizes = SECTIONS.map(([, , , weight], index) =>
      this.widgets[index]!.isHidden ? 0 : weight,
    );
    (this.content as AccordionPanel).setRelativeSizes(sizes);
  }

  /** JupyterLab restores the sections' sizes before the panel has a height, which loses them. */
  protected onResize(): void {
    if (this.isVisible && this.height !== this.node.offsetHeight) {
      this.height = this.node.offsetHeight;
      requestAnimationFrame(() => this.shareHeight()); // after Lumino's pending layout
    }
  }

  protected onUpdateRequest(): void {
    this.widgets.filter(section => section.isVisible).forEach(section => section.update());
  }

  protected onActivateRequest(): void {
    (this.content as AccordionPanel).titles[0]?.focus();
  }
}
