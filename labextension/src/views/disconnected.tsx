import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import React from 'react';

import { Tab } from '../tab';
import { Note, useAnswer, usePolling } from './controls';

/**
 * Explains why there is nothing to show. A stopped Jupyter Server looks like a notebook without a
 * kernel, so this view pings the server to tell the two apart.
 */
export function Disconnected({ tab, server }: { tab?: Tab; server: ServerConnection.ISettings }) {
  const ping = () => ServerConnection.makeRequest(URLExt.join(server.baseUrl, 'api'), {}, server);
  const { value, error } = useAnswer(ping, [usePolling()]);
  if (error !== undefined || value?.ok === false) {
    return <Note>Jupyter Server cannot be reached. If it has stopped, start it again.</Note>;
  }
  if (!tab?.panel.sessionContext.session?.kernel) {
    return <Note>{value && 'Open a notebook that has a kernel.'}</Note>;
  }
  return (
    <Note>
      Connecting to Jupyter Server. If you have just installed jupyter_mcp, restart Jupyter. If this
      still lasts, run jupyter mcp doctor.
    </Note>
  );
}
