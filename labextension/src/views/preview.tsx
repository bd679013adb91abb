/** A tool's result as the user of a host with MCP Apps sees it. */

import React, { useEffect, useRef } from 'react';

import { ToolResult } from '../app/result';
import { Tab } from '../tab';
import { attempt } from './controls';

function labTheme(): 'light' | 'dark' {
  return document.body.dataset.jpThemeLight === 'false' ? 'dark' : 'light';
}

/** Show the view in `frame`, and follow JupyterLab's theme, until `signal` is aborted. */
async function show(frame: HTMLIFrameElement, tab: Tab, result: ToolResult, signal: AbortSignal) {
  const endpoint = tab.asHost();
  // The bridge is large, and few sessions need it.
  const [{ showInFrame }, page] = await Promise.all([import('../app-host'), endpoint.readView()]);
  if (signal.aborted) {
    return;
  }
  const call = (name: string, args: object) => endpoint.call(name, JSON.stringify(args));
  const bridge = await showInFrame(frame, { page, result, theme: labTheme(), call });
  const observer = new MutationObserver(() => bridge.setHostContext({ theme: labTheme() }));
  observer.observe(document.body, { attributeFilter: ['data-jp-theme-light'] });
  signal.addEventListener('abort', () => {
    observer.disconnect();
    void bridge.close();
  });
}

export function Preview({ tab, result }: { tab: Tab; result: ToolResult }) {
  const frame = useRef<HTMLIFrameElement>(null);
  useEffect(() => {
    const unmounted = new AbortController();
    void attempt('Showing the view failed', () =>
      show(frame.current!, tab, result, unmounted.signal),
    );
    return () => unmounted.abort();
  }, [tab, result]);
  return (
    <>
      <h4 className="jp-mcp-heading">The person sees</h4>
      <iframe className="jp-mcp-preview" title="The result's view" ref={frame} />
    </>
  );
}
