import { URLExt } from '@jupyterlab/coreutils';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { ServerConnection } from '@jupyterlab/services';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

import { approve } from './approval';
import { editCell, readCells, runCells } from './cells';
import { Channel, Handlers, Refusal } from './channel';
import { Endpoint } from './endpoint';
import { waitForIOPub } from './iopub';
import { readStopped } from './kernel';
import { Activity, Requests, State } from './protocol';

interface Preferences {
  markCells: boolean;
  logLength: number;
}

/** With more new calls than this in one update, pause drawing to leave the CPU to the calls. */
const FLOOD = 20;

/** One open notebook: its socket to Jupyter Server, and what its kernel serves. */
export class Tab {
  readonly changed = new Signal<this, void>(this);
  /** Whether the socket is open. */
  connected = false;
  /** Null while the notebook serves nothing. */
  state: State | null = null;
  /** Incremented when the kernel may have changed without telling us: it ran code or restarted. */
  revision = 0;

  private stopped: Activity | null = null;
  private stoppedRevision = -1; // the revision at which `stopped` was last requested
  private channel: Channel | null = null;
  private address = '';
  private endpoint: string | null = null;
  private watcher: object | null = null;
  /** The value of `watcher` at the last check of IOPub. A restart makes a new `watcher`. */
  private watcherAtIOPubCheck: object | null = null;

  constructor(
    readonly panel: NotebookPanel,
    private readonly settings: ISettingRegistry.ISettings,
    private readonly server: ServerConnection.ISettings,
  ) {
    const used = () => this.channel?.notify('tab/used');
    panel.node.addEventListener('focusin', used);
    panel.sessionContext.kernelChanged.connect(() => {
      this.connect();
      this.forgetKernel();
    });
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (['starting', 'restarting', 'autorestarting', 'dead'].includes(status)) {
        this.forgetKernel();
      }
    });
    NotebookActions.executed.connect((_, { notebook }) => {
      if (notebook === panel.content) {
        this.invalidate();
      }
    }, panel);
    panel.context.pathChanged.connect(() => this.connect());
    panel.disposed.connect(() => this.connect());
    // The panel is the signal's receiver, so Lumino disconnects when the panel is disposed.
    settings.changed.connect(() => void this.watch(this.endpoint), panel);
    void panel.context.ready.then(() => this.connect());
  }

  get preferences(): Preferences {
    return this.settings.composite as unknown as Preferences;
  }

  /** The kernel's calls, changes and options, also after it has stopped serving. */
  get activity(): Activity | null {
    return this.state ?? this.stopped;
  }

  /** Record that the kernel may have changed, so that the views request their data again. */
  invalidate(): void {
    this.revision++;
    this.changed.emit();
  }

  /** Bring `activity` up to date while nothing is served. This waits for a running cell. */
  async refreshStopped(): Promise<void> {
    if (this.endpoint || this.stoppedRevision === this.revision) {
      return;
    }
    const { revision } = this;
    this.stoppedRevision = revision;
    const answer = await readStopped(this.panel, this.preferences.logLength).catch(() => undefined);
    if (answer !== undefined && revision === this.revision) {
      this.stopped = answer;
      this.changed.emit();
    }
  }

  request<M extends keyof Requests>(method: M, params: Requests[M][0]): Promise<Requests[M][1]> {
    return this.channel?.request(method, params) ?? Promise.reject(new Error('No kernel.'));
  }

  /** Return a client of the endpoint that hosts use, whose results are exactly a host's results. */
  asHost(): Endpoint {
    return new Endpoint(this.endpoint ?? '', this.server);
  }

  private forgetKernel(): void {
    this.stopped = null;
    this.invalidate();
  }

  /** Open, replace or close the websocket to match the notebook's current kernel and path. */
  private connect(): void {
    const { panel } = this;
    const kernel =
      !panel.isDisposed && panel.context.isReady && panel.sessionContext.session?.kernel;
    const address = kernel
      ? URLExt.join(this.server.wsUrl, 'jupyter-mcp/tab', kernel.id) +
        URLExt.objectToQueryString({ path: panel.context.localPath })
      : '';
    if (address !== this.address) {
      this.address = address;
      this.channel?.close();
      this.channel = address
        ? new Channel(address, this.server, this.handlers(), open => this.onConnectionChange(open))
        : null;
    }
  }

  private handlers(): Handlers {
    return {
      'cells/read': params => readCells(this.panel, params),
      'cells/edit': (params, _, done) => editCell(this.panel, params, done),
      'cells/run': async (params, cancelled) => {
        await this.checkIOPub();
        return runCells(this.panel, params, cancelled);
      },
      'tab/approve': approve,
      'tab/save': () => this.panel.context.save(),
      // After an interrupted `input()`, the tab would wait for the answer and run no more cells.
      'tab/interrupted': () => this.panel.sessionContext.session?.kernel?.removeInputGuard(),
      'tab/serving': ({ endpoint }: { endpoint: string | null }) => void this.watch(endpoint),
    };
  }

  /** Wait until the kernel's output reaches this tab, unless that was checked since it began to serve. */
  private async checkIOPub(): Promise<void> {
    const { watcher } = this;
    const kernel = this.panel.sessionContext.session?.kernel;
    if (kernel && this.watcherAtIOPubCheck !== watcher) {
      await waitForIOPub(kernel).catch(() => {
        throw new Refusal('CANCELLED', 'The kernel restarted or ended, so no cell ran.');
      });
      this.watcherAtIOPubCheck = watcher;
    }
  }

  private onConnectionChange(open: boolean): void {
    this.connected = open;
    if (open && document.hasFocus() && this.panel.isVisible) {
      this.channel?.notify('tab/used');
    }
    void this.watch(null);
  }

  /**
   * Long-poll the kernel's state while it serves at `endpoint`, or record that it has stopped if
   * `endpoint` is null. Only one request is pending at a time, so a slow tab gets fewer updates and
   * never a backlog. A later call of this method ends the earlier call's loop.
   */
  private async watch(endpoint: string | null): Promise<void> {
    const watcher = {};
    this.watcher = watcher;
    this.endpoint = endpoint;
    if (!endpoint) {
      // Show the last known activity until the kernel is free to answer. Drop unfinished calls,
      // because stopping ends every call.
      const last = this.activity;
      this.stopped = last && { ...last, calls: last.calls.filter(call => call.seconds !== null) };
      this.state = null;
      return this.invalidate();
    }
    let mark: unknown = null;
    for (;;) {
      const request = this.request('panel/state', { mark, calls: this.preferences.logLength });
      // If the request fails, a `tab/serving` notification follows and calls `watch` again.
      const update: Partial<State> | null = await request.catch(() => null);
      if (!update || watcher !== this.watcher) {
        return;
      }
      mark = update.mark;
      const flood = (update.total ?? 0) - (this.state?.total ?? Infinity) > FLOOD;
      this.state = { ...this.state, ...update } as State;
      this.changed.emit();
      if (flood) {
        await new Promise(resolve => setTimeout(resolve, 1000));
      }
    }
  }
}
